"""Single mixers against other people's code, or against their equations written out."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from conftest import ROOT, TINY, results
from scipy import signal
from torch import nn
from transformers.models.mamba.modeling_mamba import MambaMixer
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet
from transformers.models.rwkv.modeling_rwkv import RwkvSelfAttention

from zoology_bench import load_model, mixers
from zoology_bench.config.catalog import read_yaml
from zoology_bench.mixers.layers import through_outer_products
from zoology_bench.mixers.s4d import DiagonalFilter
from zoology_bench.ops.state_space import modal_conv
from zoology_bench.tasks import MQAR
from zoology_bench.training.optimizer import clip_gradients, make_optimizer
from zoology_bench.training.recipe import Recipe

WIDTH, LENGTH = 16, 70


@pytest.fixture
def x():
    return torch.randn(2, LENGTH, WIDTH, requires_grad=True)


def shaken(module):
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.3)
    return module


def assert_same(ours, theirs, x):
    weights = torch.randn_like(ours)
    gradients = [torch.autograd.grad(y, x, weights, retain_graph=True) for y in (ours, theirs)]
    torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("heads", [1, 2])
def test_attention_equals_torchs(x, heads):
    ours = shaken(mixers.Attention(WIDTH, n_heads=heads, positions="none"))
    theirs = nn.MultiheadAttention(WIDTH, heads, batch_first=True)
    theirs.out_proj = ours.out
    theirs.in_proj_weight.data = torch.cat([w.weight for w in (ours.query, ours.key, ours.value)])
    theirs.in_proj_bias.data = torch.cat([w.bias for w in (ours.query, ours.key, ours.value)])
    future = torch.ones(LENGTH, LENGTH).triu(1).bool()
    assert_same(ours(x), theirs(x, x, x, attn_mask=future)[0], x)


def test_mamba_loads_the_authors_state_dict_and_equals_transformers(x):
    theirs = shaken(MambaMixer(transformers.MambaConfig(hidden_size=WIDTH), 0))
    ours = mixers.Mamba(WIDTH)
    ours.load_state_dict(theirs.state_dict())
    assert_same(ours(x), theirs(x), x)


def test_mamba2_loads_the_authors_state_dict_and_equals_transformers(x):
    sizes = {"num_heads": 2, "head_dim": WIDTH, "state_size": 16, "n_groups": 1, "chunk_size": 16}
    theirs = shaken(Mamba2Mixer(transformers.Mamba2Config(hidden_size=WIDTH, **sizes), 0))
    ours = mixers.Mamba2(WIDTH, n_heads=2)
    ours.load_state_dict(theirs.state_dict())
    assert_same(ours(x), theirs(x), x)


def test_rwkv4_equals_transformers(x):
    theirs = shaken(RwkvSelfAttention(transformers.RwkvConfig(hidden_size=WIDTH)))
    ours = mixers.RWKV4(WIDTH)
    ours.load_state_dict({key: value.squeeze() for key, value in theirs.state_dict().items()})
    assert_same(ours(x), theirs(x)[0], x)


def test_gated_deltanet_equals_transformers(x):
    config = transformers.Qwen3NextConfig(
        hidden_size=WIDTH,
        linear_num_key_heads=2,
        linear_num_value_heads=2,
        linear_key_head_dim=8,
        linear_value_head_dim=16,
        rms_norm_eps=1e-5,
    )
    ours, theirs = shaken(mixers.GatedDeltaNet(WIDTH)), Qwen3NextGatedDeltaNet(config, 0)
    qkv = ours.query, ours.key, ours.value

    def head_by_head(*layers):
        return torch.cat([layer.weight.view(2, -1, WIDTH) for layer in layers], 1).flatten(0, 1)

    theirs.load_state_dict(
        {
            "in_proj_qkvz.weight": head_by_head(*(part.project for part in qkv), ours.gate),
            "in_proj_ba.weight": head_by_head(ours.beta, ours.step),
            "conv1d.weight": torch.cat([part.conv.weight for part in qkv]),
            "dt_bias": ours.dt_bias,
            "A_log": ours.A_log,
            "norm.weight": ours.out.norm.weight,
            "out_proj.weight": ours.out.project.weight,
        }
    )
    assert_same(ours(x), theirs(x), x)


def conv1d(conv, x):
    padded = F.pad(x.mT, (conv.weight.shape[-1] - 1, 0))
    return F.conv1d(padded, conv.weight, conv.bias, groups=x.shape[-1]).mT


def by_lag(h):
    """[t, s] = h[t - s], and zero for the future."""
    lag = torch.arange(LENGTH)[:, None] - torch.arange(LENGTH)
    return h[lag] * (lag >= 0)[..., None]


def test_base_conv_is_its_equation(x):
    short, long = (shaken(mixers.BaseConv(WIDTH, LENGTH, taps=taps)) for taps in (3, None))
    assert_same(short(x), short.gate(x) * conv1d(short.conv, x) + x, x)
    mixed = torch.einsum("tsc,bsc->btc", by_lag(long.conv.filter(long.conv.lags)), x)
    assert_same(long(x), long.gate(x) * (mixed + x) + x, x)


@pytest.mark.parametrize("heads", [WIDTH, 4])
def test_hyena_is_attention_weighted_by_its_filter(x, heads):
    hyena = shaken(mixers.Hyena(WIDTH, LENGTH, n_heads=heads))
    parts = zip(hyena.convs, hyena.projections, strict=True)
    k, q, v = (conv1d(conv, w(x)).unflatten(-1, (heads, -1)) for conv, w in parts)
    y = torch.einsum("bthi,bshi,tsh,bshj->bthj", q, k, by_lag(hyena.filter(LENGTH)), v)
    assert_same(hyena(x), hyena.out(y.flatten(2)), x)


def test_the_s4d_filter_is_the_bilinear_discretisation_of_its_modes():
    ssm, u = DiagonalFilter(1, 6).requires_grad_(False), torch.randn(1, LENGTH, 1)
    poles = (-ssm.log_damping.exp() + 1j * ssm.frequency)[0].numpy()
    B, C = (torch.view_as_complex(z).numpy() for z in (ssm.B, ssm.C))
    system = np.diag(poles), B.T, C, np.zeros((1, 1))
    A, B, *_ = signal.cont2discrete(system, ssm.log_dt.exp().item(), "bilinear")
    h = [2 * (C @ np.linalg.matrix_power(A, lag) @ B).real.item() for lag in range(LENGTH)]
    expected = np.convolve(u.flatten(), h)[:LENGTH] + (ssm.D * u).flatten().numpy()
    np.testing.assert_allclose(ssm(u).flatten(), expected, atol=1e-4)


def test_based_features_give_the_taylor_series_of_exp():
    q, k = torch.randn(2, 9, 5)
    based, c = mixers.Based(WIDTH, feature_dim=5), q @ k.T / math.sqrt(5)
    torch.testing.assert_close(based.features(q) @ based.features(k).T, 1 + c + c * c / 2)


def test_scatterbrain_approaches_attention_as_features_are_added(x):
    exact, errors = mixers.Attention(WIDTH), []
    for features in (16, 16_384):
        sketch = mixers.Scatterbrain(WIDTH, window=4, features=features)
        sketch.load_state_dict(exact.state_dict(), strict=False)
        errors.append((sketch(x) - exact(x)).norm() / exact(x).norm())
    assert errors[1] < min(0.02, errors[0] / 5)


def test_nsas_selected_branch_reads_the_best_block_and_the_current_one(x):
    nsa = shaken(mixers.NSA(WIDTH, n_heads=1, selected=1))
    nsa.gates.weight.data.zero_()
    nsa.gates.bias.data = torch.tensor([-1e4, 1e4, -1e4])
    q, k = nsa.query(x)[:, :, None], nsa.key(x)[:, :, None]
    best = (nsa.compress_keys(k)[0, 1:6, 0] @ q[0, 42, 0]).argmax().item()
    (gradient,) = torch.autograd.grad(nsa(x)[0, 42].sum(), x)
    assert gradient[0].any(-1).nonzero()[:, 0].tolist() == [
        *range(8 * best, 8 * best + 8),
        40,
        41,
        42,
    ]


def test_selective_attention_speaks_where_it_should(x):
    tokens = torch.tensor([[3, 1, 3, 2, 1]])
    spoke = mixers.ProgrammaticSelective(WIDTH)(x[:1, :5], tokens=tokens).any(-1)
    assert spoke.tolist() == [[False, False, True, False, True]]
    learned = mixers.LearnedSelective(WIDTH, LENGTH, keep=3).eval()
    gates = learned.selector(x)[0, :, 0].tolist()
    expected = [gate in sorted(gates[: t + 1])[-3:] for t, gate in enumerate(gates)]
    assert learned(x)[0].any(-1).tolist() == expected


def test_product_keys_find_what_a_search_of_every_slot_finds(x):
    memory = shaken(mixers.ProductKeyMemory(WIDTH, slots=49, n_heads=2, top_k=5))
    first, second = memory.keys.unbind(1)
    keys = torch.cat([first.repeat_interleave(7, 1), second.repeat(1, 7, 1)], -1)
    best = torch.einsum("bthd,hsd->bths", memory.query(x).unflatten(-1, (2, -1)), keys).topk(5)
    expected = (best.values.softmax(-1)[..., None] * memory.values[best.indices]).sum((2, 3))
    assert_same(memory(x), expected, x)


def test_memory_plus_has_one_table_and_a_step_moves_only_the_rows_it_read():
    model = load_model("memory_plus", MQAR(32, 16), d_model=WIDTH)
    table = model.layers[1].mixer.values
    assert table is model.layers[3].mixer.values
    recipe, before = Recipe(**read_yaml(ROOT / "configs/train.yaml")["train"]), table.clone()
    optimizer = make_optimizer(model, recipe)
    model(torch.randint(32, (1, 4))).square().sum().backward()
    clip_gradients(model, 0.5, by_value=False)
    dense = [w.grad.to_dense() for w in model.parameters()]
    assert table.grad.is_sparse and nn.utils.get_total_norm(dense).item() == pytest.approx(0.5)
    optimizer.step()
    moved = (table - before).abs().amax(1)
    assert 0 < moved.count_nonzero() <= 2 * 4 * 4
    assert moved.max().item() == pytest.approx(10 * recipe.lr, rel=1e-3)  # Adam's first step


def test_outer_products_are_filtered_head_by_head(x):
    q, k, v, decays = x, x.sin(), x.cos(), torch.rand(WIDTH // 2)
    S, outputs = 0, []
    for q_t, k_t, v_t in zip(*(y.unflatten(-1, (-1, 2)).unbind(1) for y in (q, k, v)), strict=True):
        S = decays[:, None, None] * S + k_t[..., :, None] * v_t[..., None, :]
        outputs.append(torch.einsum("bhi,bhij->bhj", q_t, S).flatten(1))
    poles, residues = decays[:, None].cfloat(), torch.full((WIDTH // 2, 1), 0.5 + 0j)
    ours = through_outer_products(q, k, v, 2, lambda u: modal_conv(u, poles, residues))
    assert_same(ours, torch.stack(outputs, 1), x)


def test_moe_equals_running_every_expert_and_keeping_the_best(x):
    moe = shaken(mixers.MoE(WIDTH))
    p = moe.router(x).softmax(-1)
    p = p * (p >= p.topk(2).values[..., -1:])
    assert_same(moe(x), sum(p[..., e, None] * mlp(x) for e, mlp in enumerate(moe.experts)), x)


def test_an_auxiliary_loss_takes_part_in_training(cli):
    for balance in (0, 10):
        cli("train", *TINY, "model=moe", f"model.mixers.moe.balance={balance}")
    assert len({record["test_loss"] for record in results()}) == 2
