"""Findings to a folder: JSON, figures, and one page with all of them."""

import base64
import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl

from zoology_bench.inspection.captions import TABLES, as_words, missing
from zoology_bench.inspection.figures import figures
from zoology_bench.inspection.findings import Findings
from zoology_bench.records.outputs import write_outputs
from zoology_bench.records.record import FORMAT
from zoology_bench.records.results import PAGE
from zoology_bench.report import drawing
from zoology_bench.report.charts import Chart

JSON = "inspect.json"
CHART = "classes"


def write_findings(found: Findings, out: Path, chart: Chart | None = None) -> Path:
    """A sweep's chart is also kept as a file, for a paper."""
    tables = {name: rows for name, rows in found.tables.items() if rows}
    record = vars(found) | {"tables": tables, "maps": [*map(asdict, found.maps)]}
    with mpl.rc_context(drawing.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        files, pngs = drawing.pictures(CHART, None), {}
        for name, figure in figures(found, chart):
            pngs[name] = drawing.picture(figure, "png")
            if name == "cells":
                files = drawing.pictures(CHART, figure)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("zoology_bench", "."), autoescape=True
    )
    page = templates.get_template("inspection/findings.html").render(
        title=found.title,
        found=found,
        sections=[(name, *TABLES[name], tables[name]) for name in TABLES if name in tables],
        pngs={name: base64.b64encode(png).decode() for name, png in pngs.items()},
        as_words=as_words,
    )
    files[JSON] = json.dumps({"format": FORMAT} | _with_nulls(record), indent=1).encode() + b"\n"
    files[PAGE] = page.encode(errors="backslashreplace")
    write_outputs("inspect", out, files)
    return out / PAGE


def _with_nulls(node: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(node, dict):
        return {key: _with_nulls(value) for key, value in node.items()}
    if isinstance(node, list):
        return [*map(_with_nulls, node)]
    return None if missing(node) else node
