from pathlib import Path

import hydra
import pytest
from conftest import BRIEF, MODELS, TINY, results, write

from zoology_bench import load_model, load_task, train

MINE = ["--config-dir", ".", "model=mine", *TINY]
CAUSAL = "self.w(x).cumsum(1)"


def test_a_plain_module_trains_alone_and_in_a_hybrid(cli, user_mixer):
    user_mixer(CAUSAL)
    write("model/both.yml", "defaults: [mine, attention]\nsequence: [mine, attention]")
    assert cli("train", *MINE).code == cli("train", *MINE, "model=both").code == 0
    found = [(r["model"], r["family"], r["layers"], r["state_bytes"]) for r in results()]
    assert found == [
        ("both", "other", "mine > attention", None),
        ("mine", "other", "mine > mine", None),
    ]


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        ("self.w(x.roll(-1, 1))", "sees the future"),
        ("self.w(x) + 1e-2 * x.mean(1, keepdim=True)", "sees the future"),
        ("self.w(x) + self.zero * x.flip(1)", "sees the future"),  # hidden until training
        ("self.w(x) * (x > x.median(1, keepdim=True).values)", "sees the future"),  # no gradient
        ("self.w(x if self.training else x.flip(1))", "in eval mode"),
        ("self.w(x.flip(1) if self.training else x)", "in train mode"),
        ("self.w(x.flip(1) if x.shape[1] < 16 else x)", "at length 7"),
        (
            "self.w(x.index_add(1, torch.tensor([x.shape[1] // 3]), x[:, [x.shape[1] // 3 + 1]]))",
            "future",
        ),
        ("self.w(x - x.mean(0))", "mixes the rows"),
        ("self.w(x)[..., 1:]", "returns (2, 16, 15)"),
        ("self.w(x), None", "returns a tuple"),
        ("self.w(x) + self.zero.sqrt()", "gradient for zero"),
        ("self.w(x).log()", "not finite"),
        ("self.nothing(x)", "AttributeError"),
    ],
)
def test_a_faulty_mixer_is_refused_by_name_before_training(cli, user_mixer, forward, message):
    user_mixer(forward)
    done = cli("train", *MINE)
    assert done.code == 2 and "Layer 1, 'mine' (Mine)" in done.err and message in done.err
    assert not Path("runs").exists()


@pytest.mark.parametrize(("length", "position"), [(64, 40), (64, 59), (192, 63), (1024, 511)])
def test_a_leak_at_one_position_is_found(cli, user_mixer, length, position):
    user_mixer(f"self.w(x + (torch.arange(x.shape[1]) == {position})[:, None] * x.roll(-1, 1))")
    assert "sees the future" in cli("check", *MINE, f"task.seq_len={length}").err


@pytest.mark.parametrize(
    ("setup", "forward"),
    [
        ("self.m = nn.Parameter(torch.ones(max_len, max_len).tril(), False)", "self.m @ x"),
        ("self.n = nn.Parameter(torch.tensor(1), False); self.state_size = 16", "self.n * x"),
        ("self.g = nn.Parameter(torch.full([d_model], 0.99))", "(1 - self.g**2).sqrt() * x"),
        ("nn.utils.parametrizations.spectral_norm(self.w)", "self.w(x)"),
        ("import random; self.toss = random.random", "self.w(x) * self.toss()"),
        ("pass", "self.w(x).unflatten(1, (-1, 48)).cumsum(2).flatten(1, 2)"),
    ],
)
def test_unusual_but_sound_mixers_pass(cli, user_mixer, setup, forward):
    user_mixer(forward, setup=setup)
    assert cli("check", *MINE, "task.seq_len=144").err == ""


def test_kwargs_that_are_never_read_do_not_swallow_a_misspelt_setting(cli, user_mixer):
    source = user_mixer(CAUSAL)
    source.write_text(source.read_text().replace("= 1.0)", "= 1.0, **kwargs)"))
    assert "'model.mixers.mine.scale'?" in cli("check", *MINE, "model.mixers.mine.scael=2").err


def test_a_new_family_reaches_a_finished_run(cli):
    cli("train", *TINY)
    assert "Reusing" in cli("train", *TINY, "model.family=hybrid").out
    assert results()[0]["family"] == "hybrid"


def test_a_budget_keeps_the_usual_heads_and_finds_the_nearest_count():
    task = load_task("mqar", vocab_size=16, seq_len=16)
    model = load_model("nsa", task, param_budget=20_000, budget_counts="non_embedding")
    counts = [load_model("nsa", task, d_model=d).count_parameters()[1] for d in (12, 14, 16, 18)]
    assert model.count_parameters()[1] == min(counts, key=lambda count: abs(count - 20_000))


def test_dropout_is_not_mistaken_for_a_leak(cli):
    done = cli("check", "model.mixers.attention.dropout=0.5")
    assert done.code == 0 and "causality" in done.out


def test_a_false_claim_to_be_positionwise_is_refused(cli, user_mixer):
    source = user_mixer(CAUSAL)
    source.write_text(source.read_text() + "Mine.positionwise = True\n")
    assert "positionwise" in cli("check", *MINE).err


def test_a_declared_non_causal_model_trains_and_is_marked_everywhere(cli, user_mixer):
    user_mixer("self.w(x.flip(1))", "causal: false")
    assert "NON-CAUSAL" in cli("train", *MINE).out
    assert results()[0]["causal"] is False
    assert "mine [non-causal]" in cli("report", "runs").out


def test_yaml_as_windows_saves_it_means_the_same(cli):
    text = "defaults: [attention]\r\nname: é\r\ninit_std: 1e-1\r\n"
    Path("models").mkdir()
    for name, encoding in ("a.yaml", "utf-8"), ("b.YML", "utf-8-sig"), ("c.yml", "utf-16"):
        Path("models", name).write_bytes(text.encode(encoding))
    shown = {cli("train", "-n", *MINE, f"model={name}").out for name in "abc"}
    assert len(shown) == 1 and "init_std: 0.1" in shown.pop()


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("hyena.yaml", "name: x", "the model name 'hyena' is taken"),
        ("mine.yaml", "a: [", "not readable YAML"),
        ("mine.yaml", "- a", "not a list"),
        ("mine.yaml", "", "model.sequence"),
        ("mine.yaml", "defaults: [atention]", "Did you mean 'attention'?"),
        ("mine.yaml", "defaults: [attention]\nn_layer: 3", "Did you mean 'model.n_layers'?"),
        ("mine.yaml", "mixers: {m: {_target_: no.Such}}\nsequence: [m]", "cannot import no.Such"),
    ],
)
def test_a_faulty_yaml_file_gets_a_plain_message(cli, file, text, message):
    write(f"models/{file}", text)
    done = cli("train", *MINE)
    assert done.code == 2 and message in done.err and done.err.count("\n") == 1


def test_list_names_our_files_and_the_users(cli):
    write("models/mine.yaml", "description: my [bold]idea")
    lines = cli("list", "--config-dir", ".").out.splitlines()
    assert {*MODELS, "mqar", "gap"} <= {line.split()[0] for line in lines}
    assert any(line.split() == ["mine", "my", "[bold]idea"] for line in lines)


def test_the_python_api_works_inside_another_hydra_application():
    with hydra.initialize(version_base="1.3"):
        task = load_task("mqar", seq_len=128, num_pairs=8)
        model = load_model("hyena", task, d_model=8, mixers={"hyena": {"taps": 5}})
        assert hydra.compose(overrides=["+mine=1"]) == {"mine": 1}
    assert (task.seq_len, model.layers[0].mixer.convs[0].weight.shape) == (128, (8, 1, 5))


def test_a_broken_file_does_not_end_the_list(cli):
    write("models/broken.yaml", "a: [")
    done = cli("list", "--config-dir", ".")
    assert done.code == 2 and "not readable YAML" in done.out and "slurm=" in done.out


def test_a_users_task_may_have_settings_of_any_name(cli):
    task = """
        from dataclasses import dataclass
        from zoology_bench.tasks import Examples

        @dataclass
        class Odd:
            vocab_size: int = 8
            seq_len: int = 8
            split: float = 0.5
            test: bool = True
            sizes: int = 3
            statistics: str = "none"
            stages: int = 2
            as_test: int = 0
            after_training: int = 1
            draw: int = 1
            data: str = "mine"
            paths: int = 2

            def sample(self, n, rng):
                return Examples(*[rng.integers(0, 8, (n, self.seq_len))] * 2)
    """
    write("odd_task.py", task)
    write("tasks/odd.yaml", "_target_: odd_task.Odd")
    run = train("task=odd", *BRIEF, config_dir=".")
    assert type(run.task).__name__ == "Odd" and run.task.split == run.record["task.split"] == 0.5
    own = "--config-dir", ".", "task=odd"
    for words in [("show", *own), ("export", *own, "train.examples=9", "out=rows")]:
        assert cli(*words).code == 0
    assert cli("evaluate", run.path, "task.split=0.1").code == cli("inspect", run.path).code == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mixers: &a {m: *a}", "refers to itself"),
        (
            "a0: &a0 [1, 1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "its aliases make more than",
        ),
        ("defaults: [mine]", "mine > mine"),
        ("defaults: [other]", "mine > other > mine"),
        (
            "defaults: [attention]\nd_model: ${model.n_layers}\nn_layers: ${model.d_model}",
            "ecursive",
        ),
        ("defaults: [attention]\nmixers: {attention: {heads: '${model.mixers}'}}", "model.mixers"),
    ],
    ids=["alias", "aliases", "heir", "heirs", "values", "parent"],
)
def test_yaml_that_refers_to_itself_is_refused_and_does_not_end_the_list(cli, text, message):
    write("models/mine.yaml", text)
    write("models/other.yaml", "defaults: [mine]")
    done = cli("train", "--config-dir", ".", "model=mine")
    assert done.code == 2 and message in done.err and done.err.count("\n") == 1
    assert "slurm=" in cli("list", "--config-dir", ".").out


def test_annotations_may_name_what_is_imported_only_for_a_type_checker(cli):
    write("models/mine.yaml", "mixers:\n  mine: {_target_: annotated.Mine}\nsequence: [mine]")
    write(
        "annotated.py",
        """
        from typing import TYPE_CHECKING
        from torch import nn

        if TYPE_CHECKING:
            from torch import Size, Tensor

        class Mine(nn.Module):
            def __init__(self, d_model: int, scale: float = 1.0, shape: Size | None = None):
                super().__init__()
                self.w = nn.Linear(d_model, d_model)

            def forward(self, x: Tensor) -> Tensor:
                return self.w(x)

            def state_size(self, length: int) -> Size | int:
                return 7
        """,
    )
    command = "train", "--config-dir", ".", "model=mine", "model.n_layers=1", *TINY
    done = cli(*command, "model.mixers.mine.shape=[2]")
    assert done.code == 0, done.err
    assert results()[0]["state_bytes"] == 7 * 4
    assert "must be a valid number" in cli(*command, "model.mixers.mine.scale=big").err
