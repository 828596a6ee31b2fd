"""The docs' links lead somewhere, and their commands and examples run, at a small size."""

import json
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, TINY, results, write

from zoology_bench.config.compose import Composer
from zoology_bench.config.request import Request

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")])
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

BUDGET = {"train.steps": 2, "train.batch_size": 4, "logger": "none"}
BUDGET |= {"train.valid_examples": 8, "train.test_examples": 8}
RUN = "runs/default/attention-mqar-0123456789ab"
NEED_A_SERVICE = ("upload", "workspace")  # only parsed here; test_wandb.py has a stand-in


def blocks(page):
    """Each fenced block's language and lines."""
    for block in page.read_text().replace("\\\n", "").split("```")[1::2]:
        language, *lines = block.splitlines()
        yield language, lines


def write_files(page):
    """A block that starts with `# PATH` is that file."""
    for language, lines in blocks(page):
        if language != "sh" and lines[0].startswith("# "):
            write(lines[0][2:], "\n".join(lines))


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_example_models_train_and_follow_a_budget(cli):
    write_files(ROOT / "docs/adding-a-model.md")
    for model in ("mine", "mine_hybrid", "gru"):
        budget = "model.param_budget=5000"  # `${model.d_model}` has to follow it
        assert cli("train", "--config-dir", ".", f"model={model}", *TINY, budget).code == 0
    assert all(4000 < record["params_total"] < 6000 for record in results())


@pytest.fixture
def small(monkeypatch, in_process):
    """Of a grid, only the first and last run, and each with a tiny budget."""
    points, config = Request.points, Composer.config

    def ends(request):
        first, *rest = points(request)
        return [point | BUDGET for point in [first, *rest[-1:]]]

    def few_rows(*arguments):
        found = config(*arguments)
        found["train"]["examples"] = found["train"]["examples"] and 100
        return found

    monkeypatch.setattr(Request, "points", ends)
    monkeypatch.setattr(Composer, "config", few_rows)
    monkeypatch.setenv("ZOOLOGY_BENCH_CACHE", "cache")
    for name in NEED_A_SERVICE:
        monkeypatch.setattr(import_module(f"zoology_bench.cli.{name}"), "run", lambda _: 0)


def bring(word, cli):
    """Makes what a command expects its reader to have. Returns the word to use."""
    rng, name = np.random.default_rng(0), word.rpartition("=")[2]
    if name == RUN and not Path(name).exists():
        cli("train", "runs_dir=first")
        shutil.copytree(next(Path("first/default").iterdir()), name)
    elif name.startswith("runs/") and not Path(name).exists():
        cli("train", f"experiment={Path(name).name}")
    elif name in ("rows.jsonl", "owner/name"):
        rows = rng.integers(9, size=(40, 6)).tolist()
        columns = ({"input_ids": row, "targets": row[::-1], "labels": row} for row in rows)
        return word.replace(name, str(write("rows.jsonl", "\n".join(map(json.dumps, columns)))))
    elif name == "keys.npy":
        np.save(name, rng.normal(size=(1000, 16)))
    elif name == "notes/" or name.startswith("/usr/share/"):
        for index, numbers in enumerate(rng.integers(100, size=(20, 1100))):
            write(f"notes/{index}.txt", " ".join(map(str, numbers)))
        return word.replace(name, "notes")
    elif name == "my-model/":
        return "distilbert/distilgpt2"
    return word


@pytest.mark.slow
@each_page
def test_commands_and_examples_run(page, cli, small):
    write_files(ROOT / "docs/adding-a-model.md")
    write_files(page)
    for language, lines in blocks(page):
        if language == "python":
            given = {"patterns": torch.randn(5, 8), "queries": torch.randn(3, 8)}
            exec("\n".join(lines), given | {"__name__": "__main__"})
        for line in lines if language == "sh" else []:
            words = shlex.split(line.replace("python train.py", "zoology-bench train"), True)
            if words[:1] == ["zoology-bench"]:
                words = [bring(word, cli) for word in words[1:]]
                words += ["--dry-run"] * any(word.startswith("slurm=") for word in words)
                words += ["--rows=2"] * (words[0] == "evaluate" and "distilgpt2" in words[1])
                done = cli(*words)
                assert done.code == 0, f"{line}\n{done.err}"
