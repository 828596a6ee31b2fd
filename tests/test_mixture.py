from functools import partial

import numpy as np
import pytest
from conftest import results

from zoology_bench.errors import InputError
from zoology_bench.tasks import IGNORE, MQAR, Mixture

SHORT, LONG = {"seq_len": 8, "num_pairs": 1}, {"seq_len": 32, "num_pairs": 4}


def test_training_follows_the_weights_and_testing_its_own_settings():
    task = Mixture(
        partial(MQAR, 16), [SHORT | {"weight": 3}, SHORT | {"num_pairs": 2}], [SHORT, LONG]
    )
    answers = (task.draw("train", 4000).targets != IGNORE).sum(1)
    assert (answers == 1).mean() == pytest.approx(0.75, abs=0.02) and (answers[:50] == 2).any()
    test = task.draw("test", 10)
    assert (test.targets != IGNORE).sum(1).tolist() == [1, 4] * 5
    assert (task.seq_len, task.guessing) == (32, (1 + 1 / 4) / 2)
    for row, position in zip(*np.nonzero(test.targets != IGNORE), strict=True):
        key = position - test.slices["distance"][row, position]
        assert test.inputs[row, key + 1] == test.targets[row, position]


def test_recall_is_the_mean_over_the_test_settings(cli):
    settings = "task.train=[{seq_len:8,num_pairs:1}]", "task.base.vocab_size=16"
    tests = "task.test=[{seq_len:8,num_pairs:1},{seq_len:32,num_pairs:4}]"
    cli(
        "train",
        "task=mqar_mixture",
        *settings,
        tests,
        "train.steps=30",
        "train.valid_every=30",
        "logger=none",
    )
    (record,) = results()
    easy, hard = record["slices"]["setting"]["recall"]
    assert easy > hard + 0.1 and record["test_recall"] == pytest.approx((easy + hard) / 2, abs=1e-4)


def test_settings_must_share_a_vocabulary():
    with pytest.raises(InputError, match="same vocab_size"):
        Mixture(MQAR, [{"vocab_size": 64}], [{"vocab_size": 32}])


def test_each_entry_is_checked_like_a_task(cli):
    typo = cli("show", "task=mqar_mixture", "task.test=[{num_pair:4}]").err
    assert "In {'num_pair': 4}" in typo and "Did you mean 'num_pairs'" in typo
    assert cli("show", "task=mqar_mixture", "task.test=[{seq_len:64.0}]").code == 0
