"""One bad run costs only itself, and a process that is told to end does so."""

import re
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
from cluster import until
from conftest import ROOT, TINY, results, write

from zoology_bench.runs import workers

MINE = ["--config-dir", ".", "model=mine", "model.n_layers=1", *TINY]


def test_a_mixer_that_exits_fails_its_own_run_and_is_no_interruption(cli, user_mixer, in_process):
    user_mixer("self.w(x) + (len(x) == 5 and __import__('sys').exit(0))")
    done = cli("train", "-m", *MINE, "train.batch_size=5,6")
    assert done.code == 1 and "SystemExit" in done.out and "Stopped" not in done.err
    assert sorted(record["status"] for record in results()) == ["failed", "finished"]


@pytest.mark.parametrize(
    ("gpu", "status", "replaced"),
    [(0, "failed", True), (0, "finished", False), (None, "failed", False)],
)
def test_a_worker_on_a_gpu_is_replaced_after_a_failure(gpu, status, replaced):
    ended, worker = Future(), Mock(gpu=gpu)
    ended.set_result(SimpleNamespace(status=status))
    assert workers._outcome(ended, worker, None).status == status
    assert worker.stop.called == replaced


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_failures_and_crashes_cost_only_their_own_run_and_a_repeat_does_the_rest(
    cli, user_mixer, monkeypatch, jobs
):
    # While the file `broken` exists, a batch of 3 raises and a batch of 5 kills its process.
    fault = "{3: lambda: 1 / 0, 5: lambda: os._exit(1)}.get(len(x), int)()"
    user_mixer(f"self.w(x) + ({fault} if os.path.exists('broken') else 0)")
    broken = write("broken", "")
    command = ["train", "-m", *MINE, "train.batch_size=3,4,5,6", f"hydra.launcher.n_jobs={jobs}"]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")

    done = cli(*command)
    statuses = {record["train.batch_size"]: record["status"] for record in results()}
    assert statuses == {3: "failed", 4: "finished", 5: "failed", 6: "finished"}
    assert done.code == 1 and "2 failed" in done.out and "The process died" in done.out
    logs = [path.read_text() for path in Path("runs").rglob("train.log")]
    assert sum("Traceback" in log and "ZeroDivisionError" in log for log in logs) == 1
    assert Path("runs/default/report/index.html").exists()

    broken.unlink()
    kept = [record for record in results() if record["status"] == "finished"]
    done = cli(*command)
    assert done.code == 0 and "2 reused, 2 to run" in done.out
    assert all(record in results() for record in kept)
    assert {(record["status"], record["threads"]) for record in results()} == {("finished", 3)}


@pytest.fixture
def started(user_mixer):
    """Starts a command whose run does that at every step. Returns it, and the training process."""
    processes = []

    def start(step, *words):
        note = "os.path.exists('pid') or print(os.getpid(), file=open('pid', 'w'), flush=True)"
        user_mixer(f"self.w(x) + (len(x) == 5 and (({note}), {step}) and 0)")
        command = [sys.executable, ROOT / "train.py", *MINE, "train.batch_size=5", *words]
        hear = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
        processes.append(psutil.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=hear))
        pid = until(lambda: Path("pid").exists() and Path("pid").read_text(), 200)
        processes.append(psutil.Process(int(pid)))
        return processes

    yield start
    for process in filter(is_alive, processes):
        process.kill()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "stop"), [([], signal.SIGTERM), (["-m"], signal.SIGTERM), ([], signal.SIGINT)]
)
def test_a_hung_run_ends_at_a_second_signal(started, words, stop):
    # No handler of Python's runs during this call.
    command, trainer = started(
        "__import__('hashlib').pbkdf2_hmac('sha1', b'', b'', 2**31 - 1)", *words
    )
    command.send_signal(stop)
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(command.pid).wait(1)
    command.send_signal(stop)
    assert command.wait(120) == 130
    until(lambda: not is_alive(trainer), 60)
    assert results() == []


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_saves_its_run_and_ends_with_its_sweep(started, ending):
    endless = "train.steps=99999", "train.stop_at=null", "save_every=9999"
    command, worker = started("__import__('time').sleep(0.01)", "-m", *endless)
    command.send_signal(ending)
    command.wait(120)
    until(lambda: not is_alive(worker), 60)
    assert results() == [] and [*Path("runs").rglob("resume.pt")]


@pytest.mark.slow
def test_a_run_is_saved_when_all_its_processes_are_signalled_twice_as_slurm_does(started):
    endless = "train.steps=99999", "train.stop_at=null", "save_every=9999"
    processes = started("__import__('time').sleep(1.5)", "-m", *endless)
    for _ in range(2):
        for process in processes:
            process.terminate()
        time.sleep(0.1)
    assert processes[0].wait(120) == 130
    assert results() == [] and [*Path("runs").rglob("resume.pt")]


@pytest.mark.slow
def test_a_signal_to_one_worker_costs_only_its_run(started):
    grid = "-m", "train.batch_size=5,4", "train.steps=200", "train.stop_at=null"
    command, worker = started("__import__('time').sleep(1)", *grid, "hydra.launcher.n_jobs=1")
    worker.terminate()
    assert command.wait(200) == 1
    assert {r["train.batch_size"]: r["status"] for r in results()} == {5: "failed", 4: "finished"}


@pytest.mark.slow
def test_a_crash_during_the_checks_shows_its_line(user_mixer):
    source = user_mixer("os.abort()")
    done = subprocess.run(
        [sys.executable, ROOT / "train.py", *MINE], capture_output=True, text=True
    )
    assert re.search(rf"{source.name}., line \d+ in forward", done.stderr)
