import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml
from conftest import ROOT, SMALL, TINY, results, write

from zoology_bench import load_results

SCORES = ("valid_recall", "valid_loss", "test_recall", "test_loss", "steps")


def test_attention_solves_a_small_task_with_the_defaults_and_leaves_its_record(cli):
    done = cli("train", *SMALL, "task.num_pairs=4", "model.d_model=32", "logger=none")
    (folder,) = Path("runs/default").glob("attention-mqar-*")
    (record,) = results()
    assert (done.code, done.err) == (0, "")
    assert record["test_recall"] >= 0.99 and record["steps"] < 2000
    assert (record["status"], record["outcome"]) == ("finished", "solved")
    # Two layers of four biased 32 x 32 maps, three norms, and a 32 x 32 table.
    assert record["params_non_embedding"] == 2 * 4 * (32 * 32 + 32) + 3 * 64
    assert record["params_total"] == record["params_non_embedding"] + 32 * 32
    assert record["state_bytes"] == 4 * 2 * 2 * 16 * 32
    nested = ("slices", "stages")
    assert not any(isinstance(v, dict | list) for k, v in record.items() if k not in nested)
    for shown in ("attention > attention", "guessing 0.25", "chance 0.0625", "9,664", str(folder)):
        assert shown in done.out

    curve = list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))
    assert [float(row["valid_recall"]) >= 0.995 for row in curve] == [False] * (len(curve) - 1) + [
        True
    ]
    assert yaml.safe_load((folder / "config.yaml").read_text())["task"]["num_pairs"] == 4
    assert torch.load(folder / "checkpoint.pt", weights_only=True)["embedding"].shape == (32, 32)
    assert load_results("runs").test_recall.tolist() == [record["test_recall"]]


def test_the_same_command_gives_the_same_numbers_and_another_seed_does_not(cli):
    for folder, seed in ("a", 0), ("b", 0), ("c", 1):
        cli("train", *TINY, "model.dropout=0.1", f"runs_dir=runs/{folder}", f"seed={seed}")
    a, b, c = ([record[key] for key in SCORES] for record in results())
    assert a == b != c


def test_a_run_is_reused_only_if_nothing_that_matters_changed(cli):
    assert "Reusing" not in cli("train", *TINY).out
    for same in ("logger=offline", "model.mixers.attention.n_heads=1", "model.mixers.mlp.expand=2"):
        assert "Reusing" in cli("train", *TINY, same).out
    for other in ("model.d_model=8", "task.filler=random", "trainer.gradient_clip_val=1"):
        assert "Reusing" not in cli("train", *TINY, other).out
    assert len(results()) == 4


def test_a_damaged_record_is_run_again(cli):
    cli("train", *TINY)
    next(Path("runs").rglob("result.json")).write_text('{"format": 1, "sta')
    assert "Reusing" not in cli("train", *TINY).out
    assert results()[0]["status"] == "finished"


def test_a_non_finite_loss_ends_the_run_as_diverged(cli):
    done = cli("train", *TINY, "train.lr=1e20", "train.steps=100")
    (record,) = results()
    assert "diverged" in done.out and record["status"] == "diverged"
    assert record["steps"] < 100 and record["test_recall"] is None


def test_trainer_settings_reach_lightning(cli):
    choices = [
        [],
        ["trainer.precision=bf16-mixed", "+trainer.gradient_clip_val=1.0"],
        ["trainer.accumulate_grad_batches=2"],
        ["trainer.max_steps=2"],
    ]
    for index, choice in enumerate(choices):
        assert cli("train", *TINY, "model=memory", f"sweep={index}", *choice).code == 0
    assert len({record["test_loss"] for record in results()}) == 4
    assert [(r["steps"], r["train.steps"]) for r in results()] == [(4, 4)] * 3 + [(2, 2)]


@pytest.mark.parametrize("counts", ["total", "non_embedding"])
def test_a_parameter_budget_gives_the_nearest_valid_width(cli, counts):
    heads = "model.mixers.attention.n_heads=3"
    cli("train", *TINY, heads, "model.param_budget=20000", f"model.budget_counts={counts}")
    (record,) = results()

    def count(d):
        return 8 * (d * d + d) + 6 * d + (32 * d if counts == "total" else 0)

    assert record["d_model"] == min(range(3, 99, 3), key=lambda d: abs(count(d) - 20_000))
    assert record[f"params_{counts}"] == count(record["d_model"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model=hyana", "Did you mean 'hyena'?"),
        ("task=MQAR", "Did you mean 'mqar'?"),
        ("modle=hyena", "Did you mean 'model'?"),
        ("lr=0.1", "Did you mean 'train.lr'?"),
        ("train.step=1", "Did you mean 'train.steps'?"),
        ("+model.dmodel=1", "Did you mean 'model.d_model'?"),
        ("task.num_pair=1", "Did you mean 'task.num_pairs'?"),
        ("model.mixers.attention.heads=2", "Did you mean 'model.mixers.attention.n_heads'?"),
        ("model.mixers.atention.n_heads=2", "Did you mean 'model.mixers.attention'?"),
        ("model.mixers.attention.d_model=8", "comes from the harness"),
        ("model.mixers.mlp.expnd=2", "Did you mean 'model.mixers.mlp.expand'?"),
        ("experiment=zoology_fig2", "has no entry for task.seq_len=16"),
        ("model.channel=swigl", "Did you mean 'swiglu'?"),
        ("trainer.precison=16", "Did you mean 'trainer.precision'?"),
        ("trainer.precision=17", "trainer.precision"),
        ("trainer.max_epochs=3", "Use train.steps"),
        ("train.lr=fast", "train.lr='fast'"),
        ("train.lr=nan", "train.lr=nan"),
        ("train.steps=0", "train.steps=0"),
        ("train.steps=true", "must be a number"),
        ("model.d_model=6.5", "model.d_model=6.5"),
        ("task.filler=ones", "'zero' or 'random'"),
        ("task.num_pairs=5", "needs seq_len of at least 20"),
        ("task.seq_len=17", "must be even"),
        ("task.vocab_size=5", "needs vocab_size of at least 6"),
        ("model.mixers.attention.n_heads=3", "n_heads=3 does not divide the width 16"),
        ("model=hyena model.positions=rotary", "no mixer of hyena rotates"),
        ("model.d_model=1000000", "Not enough memory"),
        ("task.vocab_size=100000000000", "Not enough memory"),
        ("task.seq_len=1000000000", "Not enough memory"),
        ("train.batch_size=100000000", "Not enough memory"),
        ("model.param_budget=10", "too small"),
        ("seed=1,2", "Add -m"),
        ("-m seed=range(10000000000)", "the limit is"),
        ("-m repeat_best=[1,2]", "Set train.lr=tune"),
        ("train.lr=tune train.tune_rates=[0.1]", "two or more different rates"),
        ("train.lr=tune seed=4294967295", "the one that tuning uses"),
        ("train.batch_tokens=null", "Set batch_tokens or batch_size"),
        ("seed=[1", "brackets"),
        ("seed=${nothing}", "nothing"),
        ("hyena", "Write key=value"),
        ("--dryrun", "--help"),
        ("--config-dir nowhere", "not a folder"),
        ("runs_dir=a_file/runs", "Cannot write to a_file"),
    ],
)
def test_bad_input_gets_one_plain_line_before_any_training(cli, words, message):
    write("a_file", "")
    done = cli("train", *TINY, *words.split())
    assert done.code == 2 and message in done.err and done.err.count("\n") == 1
    assert not Path("runs").exists()


def test_a_path_may_have_spaces_commas_and_accents(cli):
    assert cli("train", *TINY, "runs_dir=mes essais, été").code == 0
    assert len(results("mes essais, été")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_a_checkpoint_and_no_traceback(stop):
    endless = ["train.steps=1000000", "train.valid_every=1", "train.stop_at=null"]
    process = subprocess.Popen(
        [sys.executable, ROOT / "train.py", *TINY, *endless],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while process.poll() is None and not [*Path().glob("runs/*/*/metrics.csv")]:
        time.sleep(0.1)
    process.send_signal(stop)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 130 and "Traceback" not in errors and results() == []
    assert [*Path().glob("runs/*/*/resume.pt")]


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from zoology_bench.cli.main import run; run(['train', '--help'])", "torch hydra numpy"),
        ("from zoology_bench.cli.main import run; run(['list'])", "torch pandas"),
        ("import zoology_bench.tasks", "torch hydra"),
        ("import zoology_bench.mixers", "lightning hydra wandb"),
    ],
)
def test_light_uses_import_nothing_heavy(code, heavy):
    probe = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
    done = subprocess.run([sys.executable, "-c", probe + code], capture_output=True, text=True)
    assert done.returncode == 0 and not set(heavy.split()) & set(done.stderr.split())
