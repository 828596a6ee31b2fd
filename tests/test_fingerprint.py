"""A run is trained again exactly when code that it reaches has changed."""

import sys
from pathlib import Path

import pytest
from conftest import TINY, write

from zoology_bench import load_results
from zoology_bench.codegraph.reach import forget_users_files, reach
from zoology_bench.records.code_history import newest_code
from zoology_bench.records.fingerprint import HARNESS
from zoology_bench.records.results import read_results

FILES = {
    "pkg/__init__.py": "",
    "pkg/mixer.py": """
        'A module.'
        import helpers
        import patches
        from torch.nn import Identity as Base
        from .parts import SIZE

        class Mine(Base):
            'A mixer.'
            def forward(self, x):
                from .late import gain
                return gain * SIZE * helpers.used(x)  # a comment

        class Other:
            width = 1

        if __name__ == "__main__":
            print(1)
    """,
    "pkg/parts.py": "BASE = 1\nSIZE = 2 * BASE\nBASE = 9\nUNUSED = 1",
    "pkg/late.py": "gain = 1",
    "pkg/stranger.py": "x = 1",
    "helpers.py": "def used(x): return x\ndef idle(x): return 1",
    "patches.py": "import torch\ntorch.flag = 1",
}


def parts():
    forget_users_files()
    return reach(frozenset(["pkg.mixer.Mine"])).parts


@pytest.fixture
def package(monkeypatch):
    for name, text in FILES.items():
        write(name, text)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "pkg", raising=False)


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("pkg/mixer.py", "a comment", "another"),
        ("pkg/mixer.py", "A mixer", "Mine"),
        ("pkg/mixer.py", "'A module.'", ""),
        ("pkg/mixer.py", "gain * SIZE", "(gain\n * SIZE)"),
        ("pkg/mixer.py", "width = 1", "width = 2"),
        ("pkg/mixer.py", "class Other", "import scipy\nclass New: a = scipy.pi\nclass Other"),
        ("pkg/mixer.py", "print(1)", "print(2)"),
        ("pkg/parts.py", "UNUSED = 1", "UNUSED = 2"),
        ("pkg/stranger.py", "1", "2"),
        ("helpers.py", "return 1", "return 2"),
    ],
)
def test_an_edit_that_cannot_change_the_numbers_changes_nothing(package, file, old, new):
    before = parts()
    edit(file, old, new)
    assert parts() == before


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("pkg/mixer.py", "gain * SIZE", "gain + SIZE"),
        ("pkg/mixer.py", "Identity as", "ReLU as"),
        ("pkg/mixer.py", "if __name__", "Mine.positionwise = True\nif __name__"),
        ("pkg/mixer.py", "class Other", "@helpers.idle\nclass Other"),  # it may register itself
        ("pkg/parts.py", "BASE = 1", "BASE = 2"),
        ("pkg/parts.py", "UNUSED = 1", "SIZE += 1"),
        ("pkg/parts.py", "UNUSED = 1", "if True:\n    BASE = 3\n"),
        ("pkg/parts.py", "SIZE = 2 * BASE\nBASE = 9", "BASE = 9\nSIZE = 2 * BASE"),
        ("pkg/late.py", "1", "2"),
        ("pkg/__init__.py", "", "import torch\ntorch.manual_seed(1)"),
        ("helpers.py", "return x", "return -x"),
        ("patches.py", "= 1", "= 2"),
    ],
)
def test_an_edit_that_can_is_noticed(package, file, old, new):
    before = parts()
    edit(file, old, new)
    assert parts() != before


@pytest.mark.parametrize("lookup", ["getattr(helpers, 'idle')", "eval('helpers.idle')"])
def test_a_name_that_is_looked_up_as_the_code_runs_counts(package, lookup):
    edit("pkg/mixer.py", "helpers.used", lookup)
    before = parts()
    edit("helpers.py", "return 1", "return 2")
    assert parts() != before


def test_a_function_from_a_compiled_module_of_its_own_name_ends_the_search(package):
    write("pkg/__init__.py", "from .scan import scan")
    forget_users_files()
    assert "pkg:scan" in reach(frozenset(["pkg.scan"])).parts


def test_an_installed_package_counts_by_its_files_and_is_not_searched():
    found = reach(frozenset(["mambapy.mamba.MambaBlock"])).parts
    assert list(found) == ["mambapy"] and len(found["mambapy"].split()) == 2


def test_of_our_own_code_a_run_reaches_its_training_and_its_mixer_alone():
    found = reach(frozenset([*HARNESS, "zoology_bench.mixers.GLA"])).parts
    modules = {part.partition(":")[0].removeprefix("zoology_bench.") for part in found}
    needed = "backbone mixers.gla ops.chunks ops.head training.module training.curriculum"
    assert {*needed.split(), "training.search", "training.optimizer", "records.columns"} <= modules
    assert not modules & {"runs.wandb", "runs.slurm", "runs.execute", "mixers.mamba", "terminal"}
    assert not any(module.startswith(("report", "cli", "inspection")) for module in modules)


@pytest.mark.usefixtures("in_process")
def test_an_edit_is_named_and_the_report_takes_the_newest_code_and_keeps_the_baseline(
    cli, user_mixer
):
    source = user_mixer("self.w(x).cumsum(1)")
    command = "train", "-m", "-cd", ".", "model=mine,attention", *TINY, "hydra/launcher=basic"
    cli("train", *TINY, "model.channel=mlp")  # other classes, and so other code, without an edit
    first, mine = source.read_text(), ("train", "-cd", ".", "model=mine", *TINY)
    cli(*mine), cli("train", *TINY)
    source.write_text(first + "# a comment\nclass Unrelated: ...\n")
    assert "2 reused, 0 to run" in cli(*command, "-n").out

    source.write_text(first.replace("cumsum(1)", "cummax(1).values"))
    out = cli(*command).out
    assert f"What has changed: the code ({source.stem}:Mine)." in out
    assert "1 reused, 1 to run" in out and "Left out, as the model has runs with newer code" in out
    assert len(load_results("runs/default/report")) == 3

    def left_out():
        (older,) = newest_code(read_results(Path("runs")).records)[1]
        return older.model, older.code

    before_going_back = left_out()
    source.write_text(first)
    assert "Reusing" in cli(*mine).out
    assert left_out()[0] == before_going_back[0] == "mine" and left_out() != before_going_back
    assert "several versions of the code" in cli("report", "runs", "--all-code").out
