import json
import os
import random
import signal
import textwrap
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from zoology_bench.cli.main import run
from zoology_bench.records.aggregate import make_cells
from zoology_bench.records.record import Record
from zoology_bench.runs import slurm, workers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)

ROOT = Path(__file__).parents[1]
MODELS = sorted(path.stem for path in (ROOT / "models").glob("*.yaml"))
TASKS = sorted(path.stem for path in (ROOT / "tasks").glob("*.yaml"))
BRIEF = ["model.d_model=8", "train.steps=2", "train.batch_size=8", "logger=none"]
BRIEF += ["train.valid_examples=16", "train.test_examples=16"]
SMALL = ["task.vocab_size=32", "task.seq_len=16", "task.num_pairs=2", "model.d_model=16"]
TINY = [*SMALL, "train.steps=4", "train.valid_examples=32", "train.test_examples=64", "logger=none"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch, request):
    """Each test has its own folder and seed, and no access to a real W&B account or cluster."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM", "SBATCH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("ZOOLOGY_BENCH_CACHE", str(tmp_path / ".cache"))
    if not request.node.get_closest_marker("slurm"):
        monkeypatch.setattr(slurm, "shutil", SimpleNamespace(which=lambda _: None))
    torch.manual_seed(0)


@pytest.fixture
def cli(capsys):
    def call(*words):
        code = run([str(word) for word in words])
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture
def in_process(monkeypatch):
    """A sweep's runs train in this process, which has done its imports and sees patches."""

    def start(worker, run):
        done = Future()
        done.set_result(workers._work(run.folder, 1, None))
        return done

    monkeypatch.setattr(workers.Worker, "start", start)


@contextmanager
def stop_after(step):
    """A SIGTERM arrives while that step is being trained."""
    from zoology_bench.training.module import RecallModule

    def on_train_batch_start(module, *_):
        if module.global_step == step - 1:
            signal.raise_signal(signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RecallModule, "on_train_batch_start", on_train_batch_start)
        yield


def results(root="runs"):
    return [json.loads(path.read_text()) for path in sorted(Path(root).rglob("result.json"))]


def cells_of(columns):
    """Pools records that are given as dicts."""
    return make_cells(Record(**row) for row in columns)


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def documents(n=30, seed=0):
    """Each keeps coming back to a few made-up words of its own."""
    rng = random.Random(seed)
    words = [
        ["".join(rng.choices("abcdefghiklmnoprstuvw", k=5)) for _ in range(9)] for _ in range(n)
    ]
    return ["".join(" ".join(rng.choices(own, k=9)) + ".\n" for _ in range(8)) for own in words]


@pytest.fixture
def user_mixer(tmp_path):
    """Writes `model=mine`, whose forward is the given expression, and returns the module's file."""

    def make(forward, yaml="", setup="pass"):
        module = f"mixer_{abs(hash((tmp_path, forward, setup)))}"  # Python imports a name only once
        write(
            "models/mine.yaml",
            f"mixers:\n  mine: {{_target_: {module}.Mine}}\nsequence: [mine]\n{yaml}",
        )
        return write(
            f"{module}.py",
            f"""
            import os
            import numpy as np
            import torch
            from torch import nn

            class Mine(nn.Module):
                def __init__(self, d_model, max_len, layer_idx, shared, scale: float = 1.0):
                    super().__init__()
                    self.w = nn.Linear(d_model, d_model)
                    self.zero = nn.Parameter(torch.zeros(()))
                    {setup}

                def forward(self, x):
                    return {forward}
            """,
        )

    return make
