"""Layers that were written for another library train as their authors meant."""

import pytest
import torch
from conftest import TINY, results, write
from test_training import recipe
from torch import nn

from zoology_bench import load_model, load_task, train
from zoology_bench.ops.state_size import stated_state_size
from zoology_bench.training.optimizer import parameter_groups

MINE = ["--config-dir", ".", "model=mine", *TINY]


@pytest.mark.parametrize(
    ("method", "size"),
    [
        (lambda length: 2 * length, 128),
        (lambda n: 2 * n, 128),
        (lambda batch_size=1, sequence_length=2048: 2 * batch_size * sequence_length, 128),
        (lambda seq_len, bsz: 2 * bsz * seq_len, 128),
        (lambda **kwargs: 2 * kwargs["sequence_length"], 128),
        (lambda batch_size=8: 5 * batch_size, 5),
        (lambda: 5, 5),
        (lambda a, b_: a * b_, None),
        (lambda heads=4: heads, None),
        (lambda n_batch: 5 * n_batch, 5),
        (lambda **kwargs: 2 * kwargs.get("seq_len", 2048), 128),
        (lambda **kwargs: 5, 5),
        (lambda *batch_shape: 5, None),
        (lambda chunk_length=4: chunk_length, None),
        (lambda length: (2, length), None),
        (lambda length: float("inf"), None),
        (7, None),
    ],
)
def test_a_state_size_is_that_of_one_row_or_unknown(method, size):
    layer = nn.Identity()
    layer.state_size = method
    assert stated_state_size(layer, 64) == size


def test_the_marks_on_a_weight_set_its_rate_and_decay():
    model = nn.ParameterList([*torch.zeros(4, 2, 2)])
    model[1]._no_weight_decay = True
    model[2]._optim = {"lr": 1e-3, "weight_decay": 0.0}
    model[3]._optim = {"lr": None, "weight_decay": 0.5}
    groups = parameter_groups(model, recipe(lr=1.0, weight_decay=0.1))
    found = {w: (group["lr"], group["weight_decay"]) for group in groups for w in group["params"]}
    assert [found[w] for w in model] == [(1, 0.1), (1, 0), (1e-3, 0), (1, 0.5)]


@pytest.mark.parametrize("wraps", ["@functools.wraps(init)", ""])
def test_a_decorated_constructor_keeps_its_settings(cli, user_mixer, wraps):
    source = user_mixer("self.w(x) * self.scale", setup="self.scale = scale")
    decorator = f"""
import functools
def logged(init):
    {wraps}
    def wrapper(*args, **kwargs):
        return init(*args, **kwargs)
    return wrapper
"""
    source.write_text(decorator + source.read_text().replace("def __i", "@logged\n    def __i"))
    assert "'model.mixers.mine.scale'?" in cli("check", *MINE, "model.mixers.mine.scael=2").err
    model = load_model("mine", load_task("mqar"), config_dir=".", mixers={"mine": {"scale": 3}})
    assert model.layers[0].mixer.scale == 3


def test_mambapys_block_trains_without_decay_on_the_weights_that_it_marks():
    write(
        "models/mine.yaml",
        """
        mixers:
          mine:
            _target_: zoology_bench.mixers.Adapter
            layer:
              _target_: mambapy.mamba.MambaBlock
              config:
                _target_: mambapy.mamba.MambaConfig
                d_model: ${model.d_model}
                n_layers: 1
        sequence: [mine]
        """,
    )
    words = *MINE[2:], "train.warmup_steps=0", "train.lr=1e-4"
    a, b = (train(*words, f"train.weight_decay={d}", config_dir=".").model for d in (0, 1000))
    a, b = (model.layers[0].mixer.layer for model in (a, b))
    assert b.in_proj.weight.norm() < 0.8 * a.in_proj.weight.norm()
    torch.testing.assert_close(b.A_log, a.A_log, atol=1e-2, rtol=0)
    assert {record["state_bytes"] for record in results()} == {None}


def test_a_layer_gets_its_index_and_the_start_that_its_parent_model_would_give_it(cli):
    layers = """
        import torch

        class Layer(torch.nn.Module):
            def __init__(self, width, layer_id):
                super().__init__()
                self.index, self.gain = layer_id, torch.nn.Parameter(torch.empty(width))

            def forward(self, x):
                return x * self.gain, "a cache"

        class Parent:
            def _init_weights(self, module):
                module.gain.fill_(module.index)
    """
    write("parented.py", layers)
    model = """
        mixers:
          mine:
            _target_: zoology_bench.mixers.Adapter
            layer: {_target_: parented.Layer, _partial_: true, width: "${model.d_model}"}
        sequence: [mine]
    """
    write("models/mine.yaml", model)
    assert "give that to Adapter as `initialise`" in cli("check", *MINE).err
    parent = {"mine": {"initialise": {"_target_": "parented.Parent"}}}
    built = load_model("mine", load_task("mqar"), config_dir=".", d_model=2, mixers=parent)
    assert [layer.mixer.layer.gain.tolist() for layer in built.layers] == [[0, 0], [1, 1]]
