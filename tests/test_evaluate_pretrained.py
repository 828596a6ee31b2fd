import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from conftest import documents, write
from tokenizers.processors import TemplateProcessing

from zoology_bench.evaluation import hub, pretrained
from zoology_bench.tasks import Text
from zoology_bench.tasks.io import tokenizing

SMALL = {"vocab_size": 304, "hidden_size": 8, "num_hidden_layers": 2}  # 4 ids have no token
MQAR = ["task.seq_len=16", "task.num_pairs=2", "--rows", 20]


def save(kind, bos=False, **settings):
    words = tokenizing.train(documents(), 300)
    if bos:
        words.post_processor = TemplateProcessing(
            "<s> $A", special_tokens=[{"id": "<s>", "ids": [0], "tokens": ["<|endoftext|>"]}]
        )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, bos_token="<|endoftext|>"
    )
    config = transformers.AutoConfig.for_model(kind, **SMALL | settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(kind)
    return model


def scores():
    return [json.loads(path.read_text()) for path in Path("runs/pretrained").iterdir()]


@pytest.mark.parametrize(("kind", "bos"), [("mamba", False), ("rwkv", True)])
def test_text_loss_is_the_models_own(cli, kind, bos, monkeypatch):
    monkeypatch.setattr(pretrained, "LOGITS", 304 * 150)  # several batches
    model = save(kind, bos)
    write("text.txt", "--\n".join(documents()))
    done = cli(
        "evaluate", kind, "task=text", "task.path=text.txt", "task.separator=--", "task.seq_len=64"
    )
    rows = Text("text.txt", separator="--", seq_len=64, tokenizer=kind).split("test")
    inputs = torch.nn.functional.pad(torch.tensor(rows.inputs).long(), (int(bos), 0))
    logits = model(inputs).logits[:, int(bos) :].log_softmax(-1).detach()
    losses = -logits.gather(2, torch.tensor(rows.targets).long()[..., None])[..., 0].numpy()
    (found,) = scores()
    assert found["bos"] == bos and f"test loss {losses.mean():.4f}" in done.out
    hits = rows.slices["by_bigram"] == 1
    assert found["test_loss_hits"] == pytest.approx(losses[hits].mean(), abs=1e-4)
    assert "test recall" in cli("evaluate", kind, *MQAR).out


@pytest.mark.parametrize("bos", [False, True])
def test_a_model_that_looks_up_each_key_scores_1_on_ordinary_tokens(cli, monkeypatch, bos):
    save("mamba", bos)
    model, tokenizer = hub.load_pretrained("mamba")

    def look_up(inputs, **_):
        assert ((inputs[:, 0] == 0) == bos).all()
        assert inputs[:, 1:].min() > 0 and inputs.max() < 300
        first = (inputs[:, :, None] == inputs[:, None, :]).int().argmax(-1)
        after = inputs.roll(-1, 1).gather(1, first)
        return SimpleNamespace(logits=99.0 * torch.nn.functional.one_hot(after, 304))

    model.forward = look_up
    monkeypatch.setattr(hub, "load_pretrained", lambda _: (model, tokenizer))
    assert cli("evaluate", "mamba", *MQAR).code == 0
    (found,) = scores()
    assert [found[key] for key in ("test_recall", "answers", "task.vocab_size")] == [1, 40, 299]


def test_the_context_limit_counts_the_bos(cli):
    save("gpt2", True, n_positions=16, n_head=1)
    done = cli("evaluate", "gpt2", "task.seq_len=14,16", "task.num_pairs=2", "--rows", 2)
    assert done.code == 1 and "cannot take 16 tokens after its BOS" in done.err
    assert [found["task.seq_len"] for found in scores()] == [14]


def test_bad_input(cli, monkeypatch):
    def error(*words):
        done = cli("evaluate", *words)
        assert done.code and done.out.count("\n") <= 1
        return done.err

    save("bert", num_attention_heads=1, intermediate_size=8)
    assert "is not causal" in error("bert")
    save("mamba")
    assert "has 299 ordinary tokens" in error("mamba", "task.vocab_size=999")
    assert "not on task=parity" in error("mamba", "task=parity")
    assert "not on task=mqar_stacked" in error("mamba", "task=mqar_stacked")
    assert "has its own" in error("mamba", "task=text", "task.path=a", "task.tokenizer=b")
    assert "task settings only" in error("mamba", "model.d_model=8")
    for name in ("mamba/typo", "./owner/name", "runs/gap", "typo"):
        assert "is not a folder" in error(name)
    config = json.loads(Path("mamba/config.json").read_text())
    write("mamba/config.json", json.dumps(config | {"num_hidden_layers": 3}))
    assert "has no weights for" in error("mamba")
    own = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"},
    }
    write("mamba/config.json", json.dumps(own))
    write("mamba/own.py", "open('ran', 'w')")
    assert "never run" in error("mamba") and not Path("ran").exists()
    monkeypatch.setattr(hub, "find_spec", lambda _: None)
    assert "zoology-bench[pretrained]" in error("mamba")


@pytest.mark.slow
def test_distilgpt2_recalls_made_up_names(cli):
    write("text.txt", "--\n".join(documents()))
    words = [
        "task=text",
        "task.path=text.txt",
        "task.separator=--",
        "task.seq_len=128",
        "--rows",
        2,
    ]
    assert cli("evaluate", "distilbert/distilgpt2", *words).code == 0
    (found,) = scores()
    assert found["test_loss_hits"] < found["test_loss_rest"] / 2 and not found["bos"]
    assert "chance 3.98e-05" in cli("evaluate", "distilbert/distilgpt2", *MQAR).out
