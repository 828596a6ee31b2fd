"""No command removes or replaces a file that it did not write, or its own input."""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT, write
from test_report import run, store

from zoology_bench.errors import InputError
from zoology_bench.records.outputs import write_outputs

OUT = Path("paper")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_only_its_own_unedited_files_are_replaced_or_removed():
    write("paper/theirs", "mine")
    write_outputs("report", OUT, {"a": b"1", "b": b"1", "edited": b"1", "theirs": None})
    write("paper/edited", "mine")
    write_outputs("report", OUT, {"a": b"2", "b": None, "edited": None, "theirs": None})
    left = {path.name: path.read_text() for path in OUT.glob("[!.]*")}
    assert left == {"a": "2", "edited": "mine", "theirs": "mine"}

    (OUT / "link").symlink_to("nowhere")
    before = contents(OUT)
    for command, name in [("report", x) for x in ("edited", "theirs", "link")] + [("inspect", "a")]:
        with pytest.raises(InputError, match=f"edited since: {name}"):
            write_outputs(command, OUT, {"new": b"3", name: b"3"})
    assert contents(OUT) == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report runs --out paper", "summary.tex"),
        ("inspect runs/hybrid-mqar-5bbbe35e42a1 --rows 4 --out paper", "index.html"),
        ("capacity study=worked out=paper", "table.csv"),
    ],
)
def test_a_users_file_in_the_way_stops_each_command(cli, command, name):
    shutil.copytree(ROOT / "tests/stored/format-1/runs", "runs")
    theirs = write(OUT / name, "mine")
    done = cli(*command.split())
    assert done.code == 2 and name in done.err and contents(OUT) == {theirs: b"mine"}


def test_a_report_never_replaces_the_records_that_it_reads(cli):
    store(run(), run("hyena"))
    cli("report", "runs", "--out", OUT)
    before = contents(OUT)
    done = cli("report", OUT, "model=hyena", "--out", "runs/../paper")
    assert done.code == 2 and "is what `report` reads" in done.err and contents(OUT) == before


def test_a_folder_from_before_the_ledger_is_kept_and_does_not_stop_a_report():
    write("paper/index.html", "<title>runs: recall report</title>")
    write("paper/summary.tex", "perhaps edited")
    theirs = write("paper/text.tex", "mine")
    with pytest.warns(UserWarning, match="moved to paper/earlier-"):
        write_outputs("report", OUT, {"index.html": b"", "summary.tex": b"new", "text.tex": None})
    assert theirs.exists()
    assert (OUT / "summary.tex").read_text() == "new"
    assert [path.read_text() for path in OUT.glob("earlier-*/*.tex")] == ["perhaps edited"]
