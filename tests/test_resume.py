import errno
import io
import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
import torch
from conftest import ROOT, TINY, results, stop_after

from zoology_bench.records.folder import RunFolder
from zoology_bench.runs.owners import this_process, write_owner
from zoology_bench.runs.status import Standing, seconds_left
from zoology_bench.training.module import RecallModule

RUN = [*TINY, "train.steps=14", "train.valid_every=4", "train.batch_size=8", "model.dropout=0.2"]


def numbers(root):
    """Everything that the runs under a folder have left, but for the clock."""
    found = {}
    for folder in (path.parent for path in Path(root).rglob("result.json")):
        weights = torch.load(folder / "checkpoint.pt", weights_only=True)
        found[folder.name] = (
            results(folder)[0] | {"wall_seconds": 0},
            pd.read_csv(folder / "metrics.csv").drop(columns="seconds").values.tolist(),
            [weight.tolist() for weight in weights.values()],
            sorted(path.name for path in folder.glob("*") if path.name != ".lock"),
        )
    return found


@pytest.mark.parametrize(
    "words",
    [
        "model=memory_plus train.examples=20",
        "model=selective_random trainer.accumulate_grad_batches=2 trainer.gradient_clip_val=1",
        "--config-dir . model=mine trainer.precision=64-true",
    ],
)
def test_a_run_that_is_stopped_twice_ends_exactly_as_one_that_is_not(cli, user_mixer, words):
    user_mixer("self.w(x) * (__import__('random').random() + __import__('numpy').random.rand())")
    command = ["train", *RUN, *words.split()]
    cli(*command, "runs_dir=whole")
    for step in (3, 8):
        with stop_after(step):
            assert cli(*command).code == 130
        (saved,) = Path("runs").rglob("resume.pt")
        assert torch.load(saved, weights_only=True)["global_step"] == step
    assert (
        "Resuming" in cli(*command).out
        and "Resuming after step 8" in saved.with_name("train.log").read_text()
    )
    assert numbers("runs") == numbers("whole") and not saved.exists()


def test_a_full_disk_costs_only_checkpoints_and_a_damaged_one_only_time(cli, monkeypatch):
    cli("train", *RUN, "runs_dir=whole")
    with stop_after(5):
        cli("train", *RUN)
    (saved,) = Path("runs").rglob("resume.pt")
    good = saved.read_bytes()

    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, stop_after(13):
        patch.setattr(RecallModule, "on_train_start", filling(patch, full))
        assert cli("train", *RUN, "save_every=1e-9").code == 130
    log = saved.with_name("train.log").read_text()
    assert "No space left" in log and "step=12" in log and saved.read_bytes() == good
    saved.write_bytes(flipped(good))
    assert cli("train", *RUN).code == 0 and numbers("runs") == numbers("whole")
    assert "Starting again" in saved.with_name("train.log").read_text()


def filling(patch, full):
    """The disk is full once training has started."""
    start = RecallModule.on_train_start
    return lambda *args: patch.setattr(os, "fsync", full) or start(*args)


def flipped(archive):
    """With one bit of a tensor changed."""
    with ZipFile(io.BytesIO(archive)) as opened:
        place = archive.index(opened.read(next(n for n in opened.namelist() if "/data/" in n)))
    return archive[:place] + bytes([archive[place] ^ 1]) + archive[place + 1 :]


def test_damaged_weights_are_never_scored_or_continued(cli):
    cli("train", *TINY)
    (weights,) = Path("runs").rglob("checkpoint.pt")
    weights.write_bytes(flipped(weights.read_bytes()))
    for words in [("evaluate", weights.parent), ("train", f"init_from={weights.parent}")]:
        assert "it is damaged" in cli(*words).err


def test_what_a_mixer_keeps_in_plain_attributes_is_resumed_and_evaluated(cli, user_mixer):
    setup = "self.calls = 0; self.own = torch.Generator(); self.rng = np.random.default_rng(0)"
    count = "vars(self).update(calls=self.calls + self.training)"
    noise = "torch.rand((), generator=self.own) + self.rng.random() if self.training else 1"
    user_mixer(f"{count} or self.w(x) * (1 + self.calls) * ({noise})", setup=setup)
    command = ["train", *RUN, "-cd", ".", "model=mine"]
    cli(*command, "runs_dir=whole")
    with stop_after(6):
        cli(*command)
    assert cli(*command).code == 0 and numbers("runs") == numbers("whole")
    (run,) = Path("runs/default").iterdir()
    cli("evaluate", run)
    (scores,) = run.glob("evaluations/*")
    assert json.loads(scores.read_text())["test_loss"] == results()[0]["test_loss"]


def test_a_signal_in_the_last_step_keeps_the_result_and_the_handlers_come_back(cli):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with stop_after(4):
        assert cli("train", *TINY).code == 130
    assert results()[0]["status"] == "finished"
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


@pytest.mark.slow
def test_two_commands_at_once_train_the_run_once():
    command = [sys.executable, ROOT / "train.py", *RUN, "train.steps=200", "train.valid_every=200"]
    both = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert next(Path("runs").rglob("train.log")).read_text().count("Point(step=200") == 1


@pytest.mark.slow
def test_two_ranks_share_each_batch_resume_and_leave_the_record_of_one_device(cli):
    # Rows have unequal numbers of answers, and an epoch's last batch has a single row.
    words = "task=mad_recall task.seq_len=12 model=memory model.d_model=8 train.loss=answers"
    words += (
        " train.examples=17 train.batch_size=8 train.steps=14 train.valid_examples=20 logger=none"
    )
    cli("train", *words.split(), "runs_dir=one")
    with stop_after(10):
        assert cli("train", *words.split(), "trainer.devices=2").code == 130
    assert cli("train", *words.split(), "trainer.devices=2").code == 0
    (one,), (two,) = results("one"), results()
    assert two["device"] == "2 x cpu" and two["test_loss"] == pytest.approx(
        one["test_loss"], rel=1e-3
    )
    losses = [
        pd.read_csv(next(Path(root).rglob("metrics.csv"))).train_loss for root in ("one", "runs")
    ]
    assert losses[1].tolist() == pytest.approx(losses[0].tolist(), rel=1e-3)


def test_status_tells_the_states_apart(cli, user_mixer):
    user_mixer("self.w(x) / (len(x) != 5 or [][0])")
    cli("train", *TINY)
    cli("train", *TINY, "--config-dir", ".", "model=mine", "train.batch_size=5")
    for seed in (1, 2, 3):
        with stop_after(2):
            cli("train", *TINY, f"seed={seed}")
    running, waiting, lost = (RunFolder(path.parent) for path in Path("runs").rglob("resume.pt"))
    write_owner(waiting, this_process())
    write_owner(lost, this_process()._replace(process=f"{os.getpid()}@0"))  # an id given out again
    with running.lock():
        out = cli("status", "runs").out
    assert "1 done, 1 running, 1 waiting, 1 failed, 1 lost; about 0:00:" in out
    assert f"{running.path}: step 2 of 4" in out and f"{lost.path}: its command on" in out
    assert "IndexError" in out and "no runs" in cli("status", "models").err


def test_the_time_left_follows_each_models_finished_runs():
    def run(model, state, **times):
        return Standing(RunFolder(Path(f"{model}-t-0")), state, **times)

    done = [run("a", "done", needs=10), run("b", "done", needs=100)]
    running = [run("a", "running", spent=4, needs=20), run("b", "running", spent=30)]
    assert seconds_left([*done, *running, *[run("b", "waiting")] * 3]) == (16 + 70 + 300) / 2
    assert seconds_left([*done, run("b", "waiting")]) is None


@pytest.mark.slow
def test_a_sweep_killed_at_20_random_moments_ends_as_an_undisturbed_one():
    grid = "model=attention,memory seed=0,1"
    grid += " train.steps=2000 train.valid_every=25 train.stop_at=null"
    command = [sys.executable, ROOT / "train.py", "-m", *RUN, *grid.split(), "save_every=0.02"]
    command += ["hydra.launcher.n_jobs=2"]
    quiet, chance = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}, random.Random(0)
    subprocess.run([*command, "runs_dir=whole", "save_every=30"], check=True, **quiet)

    def rows():
        return sum(path.read_text().count("\n") for path in Path("runs").glob("*/*/metrics.csv"))

    for kill in range(20):
        sweep, before = subprocess.Popen(command, start_new_session=True, **quiet), rows()
        try:
            while kill % 5 and rows() <= before and sweep.poll() is None:  # else while it starts
                time.sleep(0.02)
            time.sleep(chance.uniform(0, 0.15 if kill % 5 else 4))
            assert sweep.poll() is None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(sweep.pid, signal.SIGKILL)
            sweep.wait()
    subprocess.run([*command, "save_every=30"], check=True, **quiet)
    assert numbers("runs") == numbers("whole") and len(numbers("runs")) == 4
    assert sum(log.read_text().count("Resuming") for log in Path("runs").rglob("train.log")) >= 10
