"""A model that sees the future gets no score as a causal one, and an honest model is let in."""

from pathlib import Path

import pytest
from conftest import BRIEF, TINY, results, write
from test_datasets import lines

from zoology_bench import train

MINE = ["--config-dir", ".", "model=mine", *TINY]
AHEAD = "nn.functional.pad(x[:, 1:], (0, 0, 0, 1))"
BEHIND = "nn.functional.pad({}[:, :-1], (0, 0, 1, 0))"
COUNT = "vars(self).update(calls=self.calls + self.training)"
SHARING = "self.shared, self.first = shared, layer_idx == 0"
PASS_ON = "self.first and self.shared.update(x=x)"


@pytest.mark.parametrize(
    ("setup", "gate"),
    [
        ("self.calls = 0", f"({COUNT} or self.calls > 6)"),
        ("self.calls = 0", f"({COUNT} or self.calls > 6 and self.training)"),
        ("self.calls = 0", f"({COUNT} or self.calls > 6 and not self.training)"),
        ("self.start = self.w.bias.detach().clone()", "((self.w.bias - self.start).norm() > 0.3)"),
    ],
)
def test_a_leak_that_opens_during_training_fails_the_run(cli, user_mixer, setup, gate):
    user_mixer(f"self.w(x + {gate} * {AHEAD})", setup=setup)
    assert cli("check", *MINE).code == 0
    done = cli("train", *MINE, "train.steps=12", "train.lr=0.1", "train.warmup_steps=0")
    (record,) = results()
    assert done.code == 1 and "sees the future" in record["error"] and "once trained" in done.err
    assert record["status"] == "failed" and record.get("test_recall") is None


def test_a_leak_from_one_layer_to_the_next_is_laid_to_the_layer_that_reads_ahead(cli, user_mixer):
    read = "0 if self.first else self.shared['x'].roll(-1, 1)"
    user_mixer(f"({PASS_ON}) or self.w(x + ({read}))", setup=SHARING)
    assert "Layer 2, 'mine' (Mine), sees the future" in cli("check", *MINE).err


def test_a_leak_of_the_values_alone_is_found_on_real_rows(cli, user_mixer):
    source = user_mixer(f"self.w(x + (tokens.roll(-1, 1) > 4096)[..., None] * {AHEAD})")
    source.write_text(source.read_text().replace("(self, x)", "(self, x, tokens)"))
    assert "sees the future" in cli("check", *MINE, "task.vocab_size=8192").err


@pytest.mark.parametrize(
    "forward",
    [
        f"x + {AHEAD} * (torch.rand(()) < 0.3)",
        f"x + {AHEAD} * (torch.rand(len(x), 1, 1) > 0.7)",
        f"x + {AHEAD} * (torch.randn(x.shape[1], 1) < -1)",
        f"x + {AHEAD} * (np.random.random() < 0.3)",
        "(torch.rand(x.shape[1], x.shape[1]) < 0.3).triu().float() @ x",
        "x[:, torch.rand(1, x.shape[1]).argsort()[0]]",
        f"x + 0.05 * {AHEAD} + 0 * x.detach().to(torch.float8_e4m3fn).float()",
    ],
)
def test_neither_chance_nor_coarse_rounding_hides_a_leak(cli, user_mixer, forward):
    user_mixer(f"self.w({forward})")
    assert "sees the future" in cli("check", *MINE).err


def test_a_leak_beyond_the_trained_length_gets_no_score(cli, user_mixer):
    user_mixer(f"self.w(x + (x.shape[1] > 16) * {AHEAD})")
    cli("train", *MINE)
    (folder,) = Path("runs").glob("*/mine-*")
    assert "sees the future at length 32" in cli("evaluate", folder, "task.seq_len=32").err


def test_a_mask_that_is_kept_from_its_first_use_has_the_runs_precision(cli, user_mixer):
    mask = "vars(self).setdefault('mask', torch.ones(16, 16, dtype=x.dtype).tril())"
    user_mixer(f"{mask}[: x.shape[1], : x.shape[1]] @ self.w(x)")
    assert cli("train", *MINE, "trainer.precision=64-true").code == 0
    assert cli("evaluate", *Path("runs").glob("*/mine-*"), "task.num_pairs=2").code == 0


def test_a_mask_that_bfloat16_rounds_open_is_refused_at_that_precision_only(cli, user_mixer):
    places = "torch.arange(x.shape[1]).to(x.dtype)"
    user_mixer(f"({places}[:, None] == {places}).to(x.dtype) @ self.w(x)")
    long = *MINE, "task.seq_len=300", "model.n_layers=1"
    assert cli("train", "--dry-run", *long).code == 0
    assert (
        "With trainer.precision=bf16-true" in cli("train", *long, "trainer.precision=bf16-true").err
    )


EXPERTS = "self.e = nn.ModuleList(nn.Sequential(self.w, nn.Dropout(0.3)) for _ in 'ab')"
NOISY = "self.e = [lambda x: self.w(x) * (torch.rand_like(x) > 0.3)] * 2"
ROUTED = "sum(torch.zeros_like(x).index_put([m], e(x[m])) for e, m in zip(self.e, {}))"
FFT = "torch.fft.irfft(torch.fft.rfft(x.float(), 64, 1) * torch.fft.rfft(self.k, 64, 0), 64, 1)"


@pytest.mark.parametrize(
    ("setup", "forward"),
    [
        (EXPERTS, ROUTED.format("[x[..., 0] > 0, x[..., 0] <= 0]")),
        (NOISY, ROUTED.format("[x[..., 0] > 0, x[..., 0] <= 0]")),
        ("self.slope = nn.RReLU()", "self.slope(self.w(x))"),
        ("self.lazy = nn.LazyLinear(d_model)", "self.lazy(x)"),
        (SHARING, f"({PASS_ON}) or self.w(x + {BEHIND.format('self.shared[chr(120)]')})"),
        ("self.calls = 0", f"{COUNT} or self.w(x) * self.calls"),
        ("self.own = torch.Generator()", "self.w(x) * torch.rand(x.shape, generator=self.own)"),
        ("self.own = np.random.default_rng()", "self.w(x) * self.own.random()"),
        (
            "self.k = nn.Parameter(torch.randn(16, d_model))",
            f"{FFT}[:, : x.shape[1]].bfloat16().to(x.dtype)",
        ),
    ],
    ids=[
        "experts",
        "noisy experts",
        "rrelu",
        "lazy",
        "value residual",
        "counter",
        "torch",
        "numpy",
        "fft",
    ],
)
def test_an_honest_mixer_trains(cli, user_mixer, setup, forward):
    user_mixer(forward, setup=setup)
    done = cli("train", *MINE)
    assert done.code == 0, done.err


@pytest.mark.parametrize(
    ("kept", "count"),
    [
        ("{'n': 0}", "self.kept['n']"),
        ("__import__('types').SimpleNamespace(n=0)", "vars(self.kept)['n']"),
        ("np.float64(0)", "vars(self)['kept']"),
        ("np.zeros(1)", "self.kept[0]"),
    ],
)
def test_a_counter_loads_with_its_run_wherever_it_is_kept(user_mixer, kept, count):
    source = user_mixer(f"self.w(x) * float({count})", setup=f"self.kept = {kept}")
    source.write_text(source.read_text().replace("return", f"{count} += self.training; return"))
    mixer = train(*MINE[2:], config_dir=".").model.layers[0].mixer
    assert eval(count, {"self": mixer}) == 4


def test_a_run_whose_state_could_not_be_kept_is_not_scored(cli, user_mixer):
    count = "self.training and self.seen.append('a step')"
    user_mixer(
        f"({count}) or self.w(x) + 999 * (not self.seen) * self.w.bias", setup="self.seen = []"
    )
    rows = [{"input_ids": [n % 8] * 4, "targets": [(n + 1) % 8] * 4} for n in range(40)]
    words = "task=dataset", f"task.path={write('rows.jsonl', lines(rows))}", "train.lr=0.03"
    cli("train", *MINE[:3], *BRIEF, *words, "train.steps=60")
    assert "does not load as it was" in cli("evaluate", *Path("runs").glob("*/mine-*")).err


def test_the_probes_leave_no_trace_in_a_run(cli, user_mixer):
    user_mixer(f"{COUNT} or self.w(x)", setup="self.calls = 0")

    run = train(*MINE[2:], config_dir=".")
    assert [layer.mixer.calls for layer in run.model.layers] == [4, 4]


@pytest.mark.parametrize("empty", ["torch.empty(d_model)", "torch.empty_like(self.w.bias)"])
def test_a_weight_that_is_never_initialised_is_refused(cli, user_mixer, empty):
    user_mixer("self.w(x) * self.gain", setup=f"self.gain = nn.Parameter({empty})")
    assert "never initialised: layers.0.mixer.gain" in cli("check", *MINE).err
    user_mixer("self.w(x) * self.gain", setup=f"self.gain = nn.Parameter({empty}.fill_(1))")
    assert cli("check", *MINE).code == 0
