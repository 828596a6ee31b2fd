"""What the shipped protocols claim about themselves."""

from collections import Counter

import pytest
import torch
from conftest import cells_of
from test_report import run
from torch.utils.flop_counter import FlopCounterMode

from zoology_bench.config.build import build_model, build_task
from zoology_bench.config.request import Request
from zoology_bench.config.schema import canonical
from zoology_bench.records.record import flat_settings
from zoology_bench.report.mad import mad


def configs(name, **given):
    words = (f"{key.replace('_', '.', 1)}={value}" for key, value in given.items())
    request = Request([f"experiment={name}", *words])
    return [canonical(request.composer.config(point)) for point in request.points()]


@pytest.fixture(scope="module")
def protocol():
    return configs("mad", model="hyena", train_lr=1e-3, train_weight_decay=0.0)


def records(protocol, recall, **changes):
    return [
        run(test=recall(config)) | flat_settings(config) | {"test_class_recall": 0.1} | changes
        for config in protocol
    ]


def test_mad_has_66_valid_settings_of_200_epochs(protocol):
    assert sorted(Counter(c["task"]["name"] for c in protocol).values()) == [6, 11, 11, 11, 13, 14]
    for config in protocol:
        build_task(config["task"])
        assert config["train"]["steps"] == 200 * -(-config["train"]["examples"] // 128)
    assert len(Request(["experiment=mad", "model=hyena"]).points()) == 396


def test_the_mad_score_is_a_mean_of_task_means_of_the_runs_that_validation_chose(protocol):
    chosen = records(
        protocol, lambda config: 0.9 if config["task"]["name"] == "memorization" else 0.3
    )
    lucky = records(protocol, lambda _: 1.0, valid_recall=0.2, **{"train.weight_decay": 0.1})
    table = mad(cells_of(chosen + lucky)).numbers
    assert table.mad.tolist()[:2] == pytest.approx([(90 + 5 * 30) / 6, 10])
    assert table.model.tolist()[1:3] == ["hyena", "Transformer (published)"]


def test_an_incomplete_or_shortened_protocol_says_so(protocol):
    words = mad(cells_of(records(protocol[:1], lambda _: 0.5, **{"train.steps": 500}))).words
    assert [*words.iloc[0][["model", "recall", "mad"]]] == [
        "hyena (epochs=5)",
        "50.0 (1 of 11)",
        "",
    ]
    assert mad(cells_of([run()])).words.empty
    two = records(protocol[:1], lambda _: 0.5) + records(protocol[:1], lambda _: 0.9, code="b")
    assert mad(cells_of(two)).numbers.mad_recall[:4:2].tolist() == [50, 90]


def test_versions_of_the_code_are_neither_pooled_nor_in_each_others_way(protocol):
    def on_code(configs, version):
        return [
            r | {"model_code": version, "code": version + r["task"]}
            for r in records(configs, lambda _: 0.5)
        ]

    halves = on_code(protocol[::2], "old") + on_code(protocol[1::2], "new")
    assert mad(cells_of(halves)).numbers.mad[:4].isna().all()
    table = mad(cells_of(on_code(protocol[:1], "old") + on_code(protocol, "new"))).numbers
    assert table.set_index("model").mad["hyena (model_code=new)"].iloc[0] == 50


def test_memory_layers_are_matched_in_compute():
    for config in configs("memory_layers", task="facts", seed=0, train_lr=1e-2):
        mixer = build_model(config["model"], build_task(config["task"])).layers[1].mixer
        with FlopCounterMode(display=False) as counter:
            mixer(torch.randn(1, 100, 32))
        read = 2 * 4 * 32 * (config["model"]["name"] == "memory_plus")  # heads, slots, width
        assert counter.get_total_flops() / 200 + read == pytest.approx(8192, rel=0.04)
