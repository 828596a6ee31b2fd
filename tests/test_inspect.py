"""`inspect` on our own models: as a library on untrained ones, and as a command."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import BRIEF, MODELS, TASKS, TINY, results
from torch import nn

from zoology_bench.config.build import build_model, build_task
from zoology_bench.config.catalog import Catalog
from zoology_bench.config.compose import Composer
from zoology_bench.config.schema import canonical
from zoology_bench.evaluation.trained import Trained
from zoology_bench.inspection import sample as sampling
from zoology_bench.inspection.attribution import tally
from zoology_bench.inspection.run import inspect_run, validation_sample
from zoology_bench.inspection.trace import voters
from zoology_bench.inspection.votes import total
from zoology_bench.mixers import Attention
from zoology_bench.records.folder import RunFolder
from zoology_bench.training.machine import seeded
from zoology_bench.training.scoring import score

COMPOSER = Composer(Catalog())
SMALL = {"task.vocab_size": 32, "task.seq_len": 16, "task.num_pairs": 2}
WITH_HEADS = {"attention", "based", "based_hybrid", "energy_transformer", "hybrid", "moe"}
WITH_HEADS |= {"mamba_attention", "memory", "memory_plus", "scatterbrain", "sliding_window"}
WITH_HEADS |= {name for name in MODELS if "hopfield" in name or "selective" in name}


def untrained(settings, rows=16):
    settings = {"model.d_model": 16, "train.valid_examples": rows} | settings
    config = canonical(COMPOSER.config(settings))
    task = build_task(config["task"])
    model = build_model(config["model"], task).eval().requires_grad_(False)
    for norm in (module for module in model.modules() if isinstance(module, nn.LayerNorm)):
        norm.weight += 0.3 * torch.randn_like(norm.weight)
        norm.bias += 0.1 * torch.randn_like(norm.bias)
    return Trained(RunFolder(Path("run")), config, {}, task, model)


def counted(trained):
    sample = validation_sample(trained, None, None)
    return sample, tally(trained.model, voters(trained.model, trained.config["model"]), sample)


def assert_adds_up(trained):
    sample, count = counted(trained)
    with seeded():
        logits = trained.model(torch.tensor(sample.examples.inputs))[sample.examples.targets >= 0]
    summed = count.votes.by_source(slice(None)).sum(1)
    torch.testing.assert_close(summed, logits - logits.mean(1, keepdim=True))
    return count


@pytest.mark.parametrize("name", MODELS)
def test_every_model(name):
    trained = untrained(SMALL | {"model": name})
    assert_adds_up(trained)
    found = inspect_run(trained)
    assert bool(found.tables["heads"]) == bool(found.maps) == (name in WITH_HEADS)
    assert name in WITH_HEADS or any(line.startswith("Heads of") for line in found.left_out)
    assert bool(found.tables["memories"]) == (name in ("memory", "memory_plus", "moe"))
    assert sum(row["right"] + row["wrong"] for row in found.tables["classes"]) == 32
    silenced = found.tables["ablation"][0]["recall, layers silenced"]
    assert (0 <= silenced <= 1) == (name != "energy_transformer")


@pytest.mark.parametrize("name", [name for name in TASKS if name not in ("dataset", "text")])
def test_every_task(name):
    trained = untrained({"task": name, "model.channel": "mlp", "model.n_layers": 1}, rows=8)
    found = inspect_run(trained, rows=2)
    said = " ".join(found.left_out)
    for table, words in {"classes": "Votes", "distance": "distance", "load": "load"}.items():
        assert bool(found.tables[table]) != (words in said)
    assert ("own head" in said) == (name == "compression")
    assert found.tables["heads"] and found.tables["rows"]


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"model.channel": ["identity", "mlp"], "model.n_layers": 3}, "rescales the earlier"),
        ({"model.channel": "swiglu", "model.canon": ["swiglu"]}, "may read earlier tokens"),
        ({"model.positions": "learned", "model.tie_head": False}, "no MLP or memory"),
        ({"model.sequence": "mlp", "model.positions": "none"}, ""),
    ],
)
def test_unusual_stacks(settings, note):
    trained = untrained(SMALL | settings)
    count = assert_adds_up(trained)
    assert note in " ".join(inspect_run(trained).notes)
    sources = {part.source for part in count.votes.parts}
    assert ("context" in sources) == ("model.sequence" not in settings)


def test_the_identity_is_no_memory():
    _, count = counted(untrained(SMALL | {"model.channel": "identity"}))
    assert not total(count.votes.parts, "memory").any()


class Copy(nn.Module):
    """Writes the token that followed the first occurrence of the current one."""

    def forward(self, x, tokens):
        first = (tokens[:, :, None] == tokens[:, None, :]).byte().argmax(-1)
        following = tokens.gather(1, (first + 1).clamp(max=tokens.shape[1] - 1))
        return 4.0 * nn.functional.one_hot(following, 32)


@pytest.mark.parametrize(
    ("loudness", "kind", "recall"),
    [(2, "the context decides", 1), (8, "memory outvotes the context", 0)],
)
def test_a_hand_built_context_against_a_hand_built_memory(loudness, kind, recall):
    settings = {"model.d_model": 32, "model.n_layers": 1, "model.channel": "mlp"}
    trained = untrained(SMALL | settings)
    model = trained.model
    model.embedding[:] = torch.eye(32)
    model.norm.reset_parameters()
    model.layers[0].mixer, model.layers[0].accepts = Copy(), {"tokens"}
    model.layers[1].mixer.down.weight[:] = 0
    model.layers[1].mixer.down.bias[0] = loudness  # always votes for token 0, which is no value

    found = inspect_run(trained)
    (row,) = [row for row in found.tables["classes"] if row["share"]]
    assert (row["class"], row["right"], row["context was right"]) == (kind, 32 * recall, 32)
    sigma = np.sqrt(np.var([1, 4, loudness] + [0] * 29) + 1e-5)
    leads = {row["source"]: row["all"] for row in found.tables["sources"]}
    assert leads == pytest.approx(
        {"own token": 0, "context": 4 / sigma, "memory": -loudness / sigma, "bias": 0}
    )
    ablations = [[*row.values()] for row in found.tables["ablation"]]
    assert ablations == [["context", 0, 0, 1], ["memory", 1, 1, 1]]
    assert {row["recall"] for row in found.tables["distance"] + found.tables["load"][:2]} == {
        recall
    }
    assert found.tables["kinds"] == (
        [] if recall else [{"kind": "not in context", "answers": 32, "share": 1}]
    )


def test_a_hand_built_head_in_long_padded_rows():
    trained = untrained(SMALL | {"task.seq_len": 600, "model.positions": "none"}, rows=20)
    trained.model.layers[0].mixer.query.weight[:] = 0
    head = inspect_run(trained, rows=15).tables["heads"][0]
    assert head["regime"] == "everything"
    assert [head["entropy"], head["entropy anywhere"]] == pytest.approx([1, 1], abs=1e-5)


def test_weights_written_for_another_forward_are_not_trusted():
    class Mine(Attention):
        def forward(self, x):
            return super().forward(2 * x)

    trained = untrained(SMALL)
    trained.model.layers[0].mixer = Mine(16)
    trained.model.layers[0].accepts = set()
    assert [row["layer"] for row in inspect_run(trained).tables["heads"]] == ["2 attention"]


def test_a_random_mixer_tosses_the_same_coins_in_every_pass():
    trained = untrained(SMALL | {"model": "selective_random"}, rows=600)
    trained.model.layers[1].mixer.out.weight *= 30
    sample, count = counted(trained)
    first, second = inspect_run(trained, row=590), inspect_run(trained, row=590)
    assert repr(first) == repr(second)
    recall = (count.given == count.due).double().mean()
    assert first.facts["recall"].startswith(f"{recall:.4f}")
    assert score(trained.model, sample.examples).recall == pytest.approx(recall)


def test_the_number_of_answers_is_bounded(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_LOGITS", 32 * 10)
    found = inspect_run(untrained(SMALL))
    assert "on 10 answers" in found.facts["recall"] and "choice of those rows' 32" in found.notes[0]


def test_the_command_agrees_with_the_record_and_keeps_names_as_text(cli):
    cli("train", *TINY, "model=memory", "model.name='<b>$x^$'")
    folder = next(Path("runs/default").iterdir()).rename("é <i>run")
    done = cli("inspect", folder, "--row", 3)
    assert done.code == 0 and f"{results('.')[0]['valid_recall']:.4f} on 64 answers" in done.out
    found = json.loads((folder / "inspect/inspect.json").read_text(), parse_constant=pytest.fail)
    assert found["facts"]["example"].startswith("row 3,")
    for row in found["examples"][0]["candidates"]:
        votes = row["own token"] + row["context"] + row["memory"] + row["bias"]
        assert votes == pytest.approx(row["logit"], abs=1e-5)
    page = (folder / "inspect/index.html").read_text()
    assert page.count("data:image/png") == 6 and "default-src 'none'" in page
    assert "<b>" not in page and "<i>" not in page and "&lt;b&gt;" in page

    for words, message in {
        ("--row", 33): "from 1 to 32",
        ("--row", 1, "--position", 1): "has its answers at positions",
        ("--position", 9): "needs --row",
        ("--rows", 0): "at least 1",
        ("--part", "x"): "Unknown part",
        ("--prompt", "x"): "is a run",
        ("--candidates", "x"): "needs a pretrained model",
    }.items():
        assert message in cli("inspect", folder, *words).err
    assert "is not a folder" in cli("inspect", "nowhere").err
    assert "is not a run" in cli("inspect", "runs").err


def test_a_users_mixer_needs_no_protocol_and_a_broken_one_is_named(cli, user_mixer):
    source = user_mixer("self.w(x).cumsum(1) + self.zero")
    cli("train", *TINY, "--config-dir", ".", "model=mine")
    folder = next(Path("runs/default").iterdir())
    assert "Heads of 1 mine, 2 mine: the mixer gives no" in cli("inspect", folder).out
    mixer = __import__(source.stem).Mine
    mixer.attention_weights = lambda self, x, at: x
    assert "must return weights of the shape" in cli("inspect", folder).err
    mixer.attention_weights = lambda self: None
    assert "Layer 1 mine: attention_weights fails" in cli("inspect", folder).err


def test_a_sweep_pools_seeds_on_one_part(cli):
    for seed, share in product([0, 1], [0.0, 0.2]):
        settings = f"seed={seed}", f"task.contradicts={share}", "sweep=loud"
        cli("train", *BRIEF, "task=fact_collision", "task.vocab_size=20", *settings)
    assert cli("inspect", "runs/loud", "--part", "context/silent").code == 0
    tables = json.loads(Path("runs/loud/inspect/inspect.json").read_text())["tables"]
    curves = [
        RunFolder(path.parent).read_curve() for path in Path("runs/loud").glob("*/result.json")
    ]
    recorded = sorted(curve["valid_recall/context/silent"][-1] for curve in curves)
    assert sorted(run["recall"] for run in tables["runs"]) == pytest.approx(recorded, abs=1e-4)
    assert [cell["seeds"] for cell in tables["cells"]] == [2, 2]
    assert np.mean([cell["recall"] for cell in tables["cells"]]) == pytest.approx(
        np.mean(recorded), abs=1e-4
    )
    assert Path("runs/loud/inspect/classes.pdf").exists()
    assert "Did you mean 'context/silent'" in cli("inspect", "runs/loud", "--part", "silent").err
    assert "is a sweep" in cli("inspect", "runs/loud", "--row", 1).err
