"""Hydra's habits work, or are refused by name."""

from pathlib import Path

import pytest
import yaml
from conftest import TINY, write


def test_cfg_job_prints_the_config_alone(cli):
    def shown(*words):
        return yaml.safe_load(cli("train", "model=gla", "model.init_std=0.5", *words).out)

    assert shown("--cfg", "job")["model"]["mixers"]["gla"]["init_std"] == "${model.init_std}"
    assert shown("-c", "job", "--resolve", "-p", "model.mixers.gla")["init_std"] == 0.5
    assert shown("--cfg", "job", "experiment=steadiness")["grid"]["seed"] == [0, 1, 2, 3, 4]
    assert not Path("runs").exists()


def test_a_deleted_setting_falls_back_on_its_default(cli):
    def config(*words):
        return yaml.safe_load(cli("train", "-n", *TINY, *words).out.partition("\n\n")[2])

    write("models/two.yaml", "defaults: [attention]\nmixers: {attention: {n_heads: 2}}")
    deleted = config("-cd", ".", "model=two", "~model.mixers.attention.n_heads", "~train.stop_at")
    assert deleted["model"]["mixers"]["attention"]["n_heads"] == 1
    assert deleted["train"]["stop_at"] is None
    assert config("~logger", "~experiment", "~slurm")["logger"]["mode"] == "disabled"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train -m hydra/sweeper=optuna", "hydra/sweeper=optuna is not supported"),
        ("train -m -n hydra/launcher=nonsense", "hydra/launcher=nonsense is not supported"),
        ("train -m +hydra.callbacks.a._target_=b.C", "Use trainer.callbacks"),
        ("train -m hydra.launcher.n_jobs=many", "a whole number"),
        ("train hydra.run.dir=x", "Use runs_dir"),
        ("train hydra.launcher.n_jobs=2", "Add -m"),
        ("train ~hydra.launcher.n_jobs", "hydra.launcher.n_jobs"),
        ("train ~train.nothing", "Cannot delete train.nothing"),
        ("train ~train.steps", "train.steps has no value"),
        ("train experiment=quickstart grid.seed=[5]", "grid.seed: give an axis"),
        ("train --cfg hydra", "--cfg"),
        ("train --config-name other", "--config-name"),
        ("train --info", "--info"),
        ("check hydra.launcher.n_jobs=2", "hydra.*"),
        ("evaluate runs hydra.job.chdir=true", "hydra.job.chdir"),
        ("report runs hydra/launcher=basic", "hydra/launcher"),
    ],
)
def test_nothing_is_ignored(cli, words, message):
    done = cli(*words.split())
    assert done.code == 2 and message in done.err and not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hydra: {sweeper: {params: {seed: '0,1'}}}", "hydra.sweeper.params.seed"),
        ("defaults:\n  - override /hydra/sweeper: optuna", "hydra/sweeper=optuna"),
        ("hydra: {launcher: {n_jobs: 2}}", "on the command line"),
        ("grid: {hydra.launcher.n_jobs: [2]}", "'hydra'"),
    ],
)
def test_nothing_in_a_file_is_ignored(cli, text, message):
    write("experiments/mine.yaml", text)
    done = cli("train", "--config-dir", ".", "experiment=mine", *TINY)
    assert done.code == 2 and message in done.err
