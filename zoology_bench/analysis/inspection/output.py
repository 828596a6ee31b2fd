"""Findings to a folder: JSON, figures, and one page with all of them."""

import base64
import io
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl

from zoology_bench.analysis import drawing
from zoology_bench.analysis.charts import Chart
from zoology_bench.analysis.inspection.figures import figures
from zoology_bench.analysis.inspection.findings import Findings
from zoology_bench.analysis.inspection.wording import TABLES, as_words, missing
from zoology_bench.analysis.results import PAGE
from zoology_bench.runs.record import FORMAT, atomic, write_json

JSON = "inspect.json"
CHART_FILES = ("classes.png", "classes.pdf")


def write_findings(found: Findings, out: Path, chart: Chart | None = None) -> Path:
    """A sweep's chart is also kept as a file, for a paper."""
    tables = {name: rows for name, rows in found.tables.items() if rows}
    record = vars(found) | {"tables": tables, "maps": [*map(asdict, found.maps)]}
    write_json(out / JSON, {"format": FORMAT} | _with_nulls(record))
    pngs = {}
    for path in (out / name for name in CHART_FILES if "cells" in tables):
        path.unlink(missing_ok=True)
    with mpl.rc_context(drawing.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for name, figure in figures(found, chart):
            figure.savefig(png := io.BytesIO(), format="png")
            pngs[name] = png.getvalue()
            if name == "cells":
                (out / CHART_FILES[0]).write_bytes(pngs[name])
                figure.savefig(out / CHART_FILES[1], metadata={"CreationDate": None})
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(drawing.__package__, "."), autoescape=True
    )
    page = templates.get_template("inspection/page.html").render(
        title=found.title,
        found=found,
        sections=[(name, *TABLES[name], tables[name]) for name in TABLES if name in tables],
        pngs={name: base64.b64encode(png).decode() for name, png in pngs.items()},
        as_words=as_words,
    )
    with atomic(out / PAGE) as file:
        file.write(page.encode(errors="backslashreplace"))
    return out / PAGE


def _with_nulls(node: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(node, dict):
        return {key: _with_nulls(value) for key, value in node.items()}
    if isinstance(node, list):
        return [*map(_with_nulls, node)]
    return None if missing(node) else node
