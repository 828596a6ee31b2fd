import os
import re
import sys
from pathlib import Path

import pytest
from cluster import running, slurm, until
from conftest import ROOT, TINY, results, write
from test_resume import numbers

from zoology_bench.config.catalog import Catalog
from zoology_bench.config.schema import SlurmSettings
from zoology_bench.errors import InputError
from zoology_bench.runs.owners import read_owners
from zoology_bench.runs.slurm import _flags, _own_environment
from zoology_bench.runs.status import run_folders, standings

CPU = ["slurm=cpu", "slurm.cpus=1", "slurm.memory=1G"]


@pytest.fixture
def cluster(monkeypatch):
    with running(monkeypatch):
        yield


@pytest.mark.parametrize("profile", Catalog().groups["slurm"])
def test_a_profile_is_valid_and_is_no_part_of_a_runs_identity(cli, profile):
    def folders(*words):
        return re.findall(r"attention-mqar-\w+", cli("train", "-m", "-n", *TINY, *words).out)

    assert folders(f"slurm={profile}", "slurm.partition=p") == folders() != []


def test_a_login_node_need_not_have_the_jobs_gpus(cli):
    words = "backend=kernels", "trainer.accelerator=gpu", "trainer.devices=4"
    assert cli("train", "--dry-run", *TINY, "slurm=gpu", *words).code == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("slurm=gpu", "There is no `sbatch` here"),
        ("slurm=gpus", "Did you mean 'gpu'"),
        ("slurm=gpu slurm.partitions=a", "Did you mean 'slurm.partition'"),
        ("slurm.partition=a", "needs a profile"),
        ("-m slurm=gpu slurm.minutes=1,2", "cannot vary"),
        ("slurm=gpu slurm.setup=['WANDB_API_KEY=abc123']", "into the job script"),
        ("slurm=gpu slurm.sbatch.job-name=x", "would lose the jobs"),
        ("slurm=gpu trainer.devices=4", "a job has slurm.gpus=1"),
        ("slurm=packed slurm.gpus=2 trainer.devices=2", "runs_at_once=1"),
    ],
)
def test_bad_input_submits_and_writes_nothing(cli, words, message):
    done = cli("train", *TINY, *words.split())
    assert done.code == 2 and message in done.err and "abc123" not in done.err
    assert not Path("runs").exists()


def test_a_key_may_be_read_from_a_file_in_the_job_but_not_typed():
    SlurmSettings(setup=["export WANDB_API_KEY=$(cat ~/.key)", 'export WANDB_API_KEY="${MINE}"'])
    for line in ("wandb login --relogin abc", "export WANDB_API_KEY='abc'"):
        with pytest.raises(InputError, match="job script"):
            SlurmSettings(setup=[line])


def test_the_shells_slurm_variables_yield_to_the_settings(monkeypatch):
    shell = {"SBATCH_PARTITION": "a", "SBATCH_ACCOUNT": "b", "SBATCH_TIMELIMIT": "1"}
    shell |= {"SLURM_CONF": "c", "SLURM_MEM_PER_CPU": "1"}
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    with _own_environment(SlurmSettings(partition="ours")):
        assert shell.keys() & os.environ.keys() == {"SBATCH_ACCOUNT", "SLURM_CONF"}
    assert shell.items() <= os.environ.items()
    assert _flags({"requeue": False, "exclusive": False, "nice": 0}) == {
        "no-requeue": True,
        "nice": 0,
    }


def undisturbed(cli, *command):
    """The numbers that the sweep gives in this process, with no cluster beside it."""
    done = cli(*command, "runs_dir=whole")
    assert done.code == 0, done.err
    return numbers("whole")


def states():
    return sorted(run.state for run in standings(run_folders(Path("runs"))))


@pytest.mark.slurm
@pytest.mark.usefixtures("in_process")
def test_a_sweep_outlives_an_edit_a_preemption_a_time_out_and_a_failure(cli, cluster, user_mixer):
    # A batch of 5 fails. While the file `slow` exists, a batch of 3 takes a second.
    pause = "__import__('time').sleep(len(x) == 3 and os.path.exists('slow'))"
    module = user_mixer(f"self.w(x) / (len(x) != 5 or [][0]) + ({pause} or 0)")
    words = "-m --config-dir . model=mine model.n_layers=1 train.batch_size=3,4,5,6 train.steps=400"
    command = ["train", *TINY, *words.split(), "train.valid_every=2", "train.stop_at=null"]
    whole = undisturbed(cli, *command, "train.batch_size=3,4,6")

    held = [*CPU, "slurm.minutes=10", "slurm.max_running=2", "slurm.sbatch.hold=true"]
    done = cli(*command, *held)
    (array,) = re.findall(r"4 runs in 3 jobs, as Slurm job (\d+)", done.out)  # the array's limit
    assert "%2]" in slurm("squeue") and states() == ["waiting"] * 4
    assert "4 of those are queued" in cli(*command, *held).out
    assert len(slurm("squeue", "--array", "--noheader").splitlines()) == 3

    slow, source = write("slow", ""), module.read_text()
    module.write_text("raise SystemExit('edited while the jobs wait')")
    slurm("scontrol", "release", array)
    (folder,) = (
        f for f in run_folders(Path("runs")) if f.read_config()["train"]["batch_size"] == 3
    )
    until(folder.metrics.exists)
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=4", "--mem=1G", "--wrap=true")
    until(lambda: "Resuming" in folder.log.read_text())
    assert "preempted" in Path(os.environ["SLURM_CONF"]).with_name("slurmctld.log").read_text()
    # Only now does its time run out, so that the two cannot be taken for each other.
    (owner,) = read_owners(folder)
    slurm("scontrol", "update", f"JobId={owner.job}", "TimeLimit=2")
    until(lambda: "timed-out" in Path(owner.log).read_text() and not folder.is_busy())
    slurm("scontrol", "update", f"JobId={owner.job}", "TimeLimit=10")
    slow.unlink()
    until(lambda: states() == ["done", "done", "done", "failed"])

    assert (
        folder.log.read_text().count("Resuming") >= 2 and "IndexError" in cli("status", "runs").out
    )
    failed = {r["fingerprint"] for r in results() if r["status"] == "failed"}
    next(Path("runs").glob(f"*/*{failed.pop()}/result.json")).unlink()
    assert numbers("runs") == whole
    module.write_text(source)
    assert "3 reused, 1 to run" in cli(*command, *held).out


@pytest.mark.slurm
def test_refusals_cancelling_waiting_and_several_runs_at_once(cli, cluster, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", key := "f00d" * 10)
    command = ["train", "-m", *TINY, "seed=0,1", "logger=offline", "runs_dir=runs/é t", *CPU]
    done = cli(*command, "slurm.partition=nowhere")
    assert done.code == 2 and "nvalid partition" in done.err and "Traceback" not in done.err

    cli(*command, "slurm.sbatch.hold=true")
    slurm("scancel", "--me")
    until(lambda: states() == ["lost", "lost"])
    assert "ended without a result" in cli("status", "runs").out

    done = cli(*command, "slurm.runs_at_once=2", "slurm.cpus=2", "slurm.wait=true")
    assert done.code == 0 and "2 runs in 1 jobs" in done.out and "Report:" in done.out
    assert [record["threads"] for record in results()] == [1, 1]
    assert not any(key.encode() in p.read_bytes() for p in Path("runs").rglob("*") if p.is_file())


@pytest.mark.slurm
def test_a_crash_costs_one_run_of_a_job_and_a_cancelled_run_is_submitted_again(
    cli, cluster, user_mixer
):
    crash = "len(x) == 9 and os.kill(os.getpid(), 9)"
    pause = "__import__('time').sleep(len(x) == 3 and os.path.exists('slow'))"
    user_mixer(f"self.w(x) + (({crash}) or {pause} or 0)")
    words = "-m --config-dir . model=mine model.n_layers=1 train.steps=300 train.valid_every=2"
    command = ["train", *TINY, *words.split(), "train.stop_at=null", "train.batch_size=3,9", *CPU]
    slow = write("slow", "")
    cli(*command, "slurm.runs_per_job=2")
    until(lambda: [*Path("runs").rglob("metrics.csv")])
    slurm("scancel", "--me")
    slow.unlink()
    done = cli(*command, "slurm.runs_per_job=2", "slurm.wait=true")
    assert done.code == 1 and "2 runs in 1 jobs" in done.out and "The process died" in done.out
    assert states() == ["done", "failed"]


@pytest.mark.slurm
def test_the_plain_sbatch_script(cluster, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    small = "--gres=none", "--cpus-per-task=1", "--mem=1G"
    slurm("sbatch", "--wait", *small, ROOT / "slurm/sweep.sbatch", *TINY)
    assert states() == ["done"]


@pytest.mark.slurm
@pytest.mark.usefixtures("in_process")
def test_one_submission_tunes_each_rate_once_and_runs_its_seeds(cli, cluster):
    command = ["train", "-m", *TINY, "train.lr=tune", "model=attention,hybrid", "seed=0,1"]
    whole = undisturbed(cli, *command)
    assert "4 runs in 2 jobs" in cli(*command, *CPU).out
    until(lambda: states() == ["done"] * 4)
    assert len([*Path("runs").glob("*/tuning/*/choice.json")]) == 2
    assert numbers("runs") == whole
