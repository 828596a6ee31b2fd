"""Lightning's extension points, other optimisers, and going on from another run's weights."""

import struct
from pathlib import Path

import pandas as pd
import pytest
import torch
from conftest import BRIEF, TINY, cells_of, results, stop_after, write
from tensorboardX.proto.event_pb2 import Event
from test_datasets import ROWS, lines
from test_resume import numbers

from zoology_bench import load_run, train

RUN = [*TINY, "train.steps=20", "train.valid_every=2", "train.stop_at=null"]
PL = "lightning.pytorch"
# No gain is large enough, so it stops at the fourth validation.
STOPPER = f"{{_target_:{PL}.callbacks.EarlyStopping,monitor:valid_loss,patience:3,min_delta:9}}"


def test_early_stopping_and_averaged_weights_go_on_exactly_after_a_resume(cli):
    average = f"{{_target_:{PL}.callbacks.EMAWeightAveraging,decay:0.5}}"
    command = ["train", *RUN, f"trainer.callbacks=[{STOPPER},{average}]"]
    cli(*command, "runs_dir=whole")
    for step in (4, 5):
        with stop_after(step):
            assert cli(*command).code == 130
    assert cli(*command).code == 0 and results()[0]["steps"] == 8
    assert numbers("runs") == numbers("whole") and results()[0]["cut_short"]


def test_a_trial_that_a_callback_has_stopped_stays_stopped():
    run = train(*RUN, f"trainer.callbacks=[{STOPPER}]", "train.lr=tune", "train.steps=50")
    assert {trial["steps"] for trial in run.record.tuning} == {8}


def test_a_logger_gets_each_validation_and_the_rates_and_changes_no_number():
    plain = train(*RUN)
    logged = train(
        *RUN,
        f"trainer.logger={{_target_:{PL}.loggers.CSVLogger,save_dir:logs}}",
        f"trainer.callbacks.rates._target_={PL}.callbacks.LearningRateMonitor",
        f"trainer.callbacks.best={{_target_:{PL}.callbacks.ModelCheckpoint,monitor:valid_loss}}",
        "trainer.log_every_n_steps=1",
    )
    theirs = pd.read_csv("logs/lightning_logs/version_0/metrics.csv")
    ours, points = pd.read_csv(logged.path / "metrics.csv"), theirs.dropna(subset="valid_loss")
    assert points.step.tolist() == ours.step.tolist()
    assert points.valid_loss.tolist() == pytest.approx(ours.valid_loss.tolist())
    assert theirs["lr-AdamW/pg1"].dropna().tolist()[1::2] == pytest.approx(ours.lr.tolist())
    assert logged.record.test_loss == plain.record.test_loss and [*Path("logs").rglob("*.ckpt")]


def test_a_callback_without_a_logger_logs_into_the_runs_folder_and_trials_log_nothing():
    monitor = f"trainer.callbacks=[{{_target_:{PL}.callbacks.LearningRateMonitor}}]"
    run = train(*RUN, monitor, "train.lr=tune")
    assert [path.name for path in (run.path / "lightning_logs").iterdir()] == ["version_0"]


def test_tensorboard_gets_the_curve():
    run = train(*RUN, "logger=tensorboard")
    (file,) = (run.path / "tensorboard").glob("events.*")
    data, losses = file.read_bytes(), {}
    while data:  # a length, its checksum, the event, and its checksum
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        for value in event.summary.value:
            if value.tag == "valid_loss":
                losses[event.step] = value.simple_value
    curve = pd.read_csv(run.path / "metrics.csv")
    assert losses == pytest.approx(dict(zip(curve.step, curve.valid_loss, strict=True)))
    assert not (run.path / "wandb").exists()


def test_sgd_takes_a_step_of_its_rate_times_the_gradient():
    words = *TINY, "train.steps=1", "train.warmup_steps=0", "train.weight_decay=0"
    words += "train.schedule=constant", "train.optimizer=torch.optim.SGD"
    a, b, c = (train(*words, f"train.lr={lr}").model.embedding for lr in (1, 2, 4))
    assert (b - a).abs().max() > 1e-2
    torch.testing.assert_close(c - b, 2 * (b - a))


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("trainer.callbacks=[EarlyStopping]", "is not a Lightning Callback"),
        ("trainer.logger={_target_:no.Such}", "No module named 'no'"),
        (f"trainer.logger={{_target_:{PL}.loggers.CSVLogger}}", "save_dir"),
        ("trainer.fast_dev_run=true", "Use train.steps"),
        ("train.optimizer.lr=1", "Use train.lr"),
        ("train.optimizer.epsilon=1", "Did you mean 'train.optimizer.eps'"),
        ("train.optimizer.eps=-1", "train.optimizer: ValueError"),
        (
            f"trainer.callbacks={{_target_:{PL}.callbacks.StochasticWeightAveraging,swa_lrs:0.1}}",
            "goes by epochs",
        ),
        ("init_from=nowhere", "is not a run"),
    ],
)
def test_what_would_crash_is_refused_by_the_dry_run(cli, word, message):
    done = cli("train", "--dry-run", *TINY, word)
    assert done.code == 2 and message in done.err


def test_init_from_brings_the_weights_and_the_settings_unless_others_are_given(cli):
    parent = train(*TINY, "model=gla", "model.param_budget=3000", "train.lr=tune", "seed=3")
    child = train(f"init_from={parent.path}", "train.lr=1e-30", "train.steps=2", "logger=none")
    torch.testing.assert_close(child.model.state_dict(), parent.model.state_dict())
    assert (child.record.model, child.record.seed, child.record["task.seq_len"]) == ("gla", 3, 16)
    third = train(f"init_from={child.path}", "logger=none")
    assert (third.record.init_from, third.record.earlier_steps) == (child.path.name, 6)
    assert train(f"init_from={parent.path}", "logger=none").record.lr == parent.record.lr
    assert "do not fit this model" in cli("train", f"init_from={parent.path}", "model=hyena").err
    parent.path.rename("elsewhere")
    assert load_run(child.path).model


def test_a_continued_run_keeps_its_stage_gets_new_batches_and_pools_only_with_its_like():
    write("spy.py", "import lightning\nSEEN = []\nclass Spy(lightning.Callback):\n"
          "    def on_train_batch_start(self, t, m, lesson, i):\n"
          "        SEEN.append(str(lesson.batch.inputs.tolist()))")  # fmt: skip
    words = *RUN, "train.batch_size=4", "trainer.callbacks=[{_target_:spy.Spy}]"
    parents = [train(*words, f"seed={seed}", config_dir=".") for seed in (0, 1)]
    children = [train(f"init_from={parent.path}", "logger=none") for parent in parents]
    seen = __import__("spy").SEEN
    assert len(set(seen)) == len(seen) == 80
    stages = [stage["stage"] for stage in children[0].record.stages]
    assert stages == [parents[0].record.stages[-1]["stage"]] != [1]
    cells = cells_of(results())
    assert [(cell.label, len(cell.runs)) for cell in cells] == [
        ("attention", 2),
        ("attention [continued]", 2),
    ]


def test_accumulated_batches_with_unequal_answers_train_as_one_large_batch():
    write("rows.jsonl", lines(ROWS))  # 24 training rows, of one to three answers
    words = "task=dataset", "task.path=rows.jsonl", *BRIEF, "train.steps=6", "train.lr=0.5"
    words += "train.warmup_steps=0", "train.optimizer=torch.optim.SGD"
    whole = train(*words, "train.batch_size=6")
    parts = train(*words, "train.batch_size=2", "trainer.accumulate_grad_batches=3")
    torch.testing.assert_close(parts.model.state_dict(), whole.model.state_dict())
    losses = [pd.read_csv(run.path / "metrics.csv").train_loss.tolist() for run in (parts, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_complex_weights_train_whole_or_are_refused(cli, user_mixer):
    setup = "self.z = nn.Parameter(torch.full([d_model], 1 + 1j))"
    user_mixer("self.w(x) * (self.z**2).imag", setup=setup)
    words = "model=mine", *TINY
    refused = cli("train", "-cd", ".", *words, "trainer.precision=bf16-true")
    assert "imaginary part of the complex layers.0.mixer.z" in refused.err
    run = train(*words, "trainer.precision=bf16-mixed", config_dir=".")
    assert 0 < (run.model.layers[0].mixer.z.imag - 1).abs().max() < 0.1


@pytest.mark.parametrize(
    "words",
    [
        "trainer.precision=bf16-mixed trainer.accumulate_grad_batches=3",
        "trainer.precision=bf16-true model=hyena",
        "trainer.gradient_clip_val=0.01 trainer.gradient_clip_algorithm=value",
    ],
)
def test_trainer_settings_hold_across_a_resume(cli, words):
    command = ["train", *RUN, "train.steps=6", *words.split()]
    assert cli(*command, "runs_dir=whole").code == 0
    with stop_after(3):
        assert cli(*command).code == 130
    assert cli(*command).code == 0 and numbers("runs") == numbers("whole")


def test_the_time_before_a_resume_counts_towards_max_time(cli):
    command = ["train", *RUN, "trainer.max_time='00:01:00:00'"]
    with stop_after(3):
        cli(*command)
    (saved,) = Path("runs").rglob("resume.pt")
    state = torch.load(saved)
    state["callbacks"]["Timer"]["time_elapsed"]["train"] = 3600
    torch.save(state, saved)
    assert cli(*command).code == 0 and results()[0]["cut_short"] and results()[0]["steps"] == 4
