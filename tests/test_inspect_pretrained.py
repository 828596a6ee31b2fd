"""`inspect` on transformers' models: tiny random ones, and one from the Hub."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from zoology_bench.errors import InputError
from zoology_bench.inspection.prompt import inspect_prompt

WORDS = ["?", "the", "cat", "dog", "sat", "on", "mat", "##s", "##ty", "<", "b", ">"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 12}
SIZES |= {"intermediate_size": 32, "max_position_embeddings": 16}
SIZES |= {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
PROMPT = "the cat sat on the"
VOTES = ("own token", "context", "memory", "bias")


@pytest.fixture(scope="module")
def tokenizer():
    core = Tokenizer(models.WordPiece({word: i for i, word in enumerate(WORDS)}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core)


def tiny(kind, **settings):
    config = transformers.AutoConfig.for_model(kind, **SIZES | settings)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return model.eval().requires_grad_(False)


def logits(model, tokenizer, text):
    return model(torch.tensor([tokenizer(text)["input_ids"]]), use_cache=False).logits[0, -1]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gpt2", {}),
        ("gpt_neox", {}),
        ("llama", {"num_key_value_heads": 2}),
        ("phi", {}),
        ("mamba", {}),
    ],
)
def test_the_votes_add_up_to_the_logits(tokenizer, kind, settings):
    model = tiny(kind, **settings)
    found = inspect_prompt(kind, model, tokenizer, PROMPT, top=12)
    due = logits(model, tokenizer, PROMPT).sort(descending=True).values
    rows = found.examples[0]["candidates"]
    sums = [sum(row[source] for source in VOTES) for row in rows]
    assert sums == pytest.approx((due - due.mean()).tolist(), abs=1e-4)
    by_layer = sum(row[rows[0]["candidate"]] for row in found.tables["layer_votes"])
    assert by_layer == pytest.approx(sums[0], abs=1e-4)
    assert len(found.tables["heads"]) == (0 if kind == "mamba" else 8)
    assert all(0 <= row["separation"] <= 2 for row in found.tables["heads"])


def test_sources_and_heads_against_edited_weights(tokenizer):
    model = tiny("gpt2")
    silenced = inspect_prompt("", model, tokenizer, PROMPT, ["mat", "dog"]).tables["silenced"]
    for block in model.transformer.h:
        block.mlp.c_proj.weight[:] = block.mlp.c_proj.bias[:] = 0
    without = inspect_prompt("", model, tokenizer, PROMPT, ["mat", "dog"]).examples[0]["candidates"]
    assert [row["memory"] for row in without] == [0, 0] and all(row["context"] for row in without)
    expected = [row["logit, layers silenced"] for row in silenced if row["without"] == "memory"]
    assert [row["logit"] for row in without] == pytest.approx(expected, abs=1e-4)

    attention = model.transformer.h[1].attn.c_attn
    attention.weight[:, 4:8] = attention.bias[4:8] = 0  # the second head's queries
    attention.weight[:, 24:28] = 0  # the third head's keys are all its bias
    heads = inspect_prompt("", model, tokenizer, PROMPT).tables["heads"]
    assert [i for i, row in enumerate(heads) if row["entropy"] > 0.99999] == [5, 6]
    assert [i for i, row in enumerate(heads) if row["separation"] < 1e-5] == [6]


def test_a_word_of_two_tokens(tokenizer):
    model = tiny("gpt2")
    found = inspect_prompt("", model, tokenizer, PROMPT, ["mats", "dog", "+s"])
    mats, dog, ending = found.examples[0]["candidates"]
    first, second = (
        logits(model, tokenizer, PROMPT + end).softmax(0).tolist() for end in ("", " mat")
    )
    assert (mats["candidate"], ending["candidate"]) == ("'mat' + '##s'", "'##s'")
    assert mats["probability"] == pytest.approx(first[6], rel=1e-4)
    assert mats["whole probability"] == pytest.approx(first[6] * second[7], rel=1e-4)
    assert dog["whole probability"] == pytest.approx(first[3], rel=1e-4)
    assert "votes of its first" in found.notes[0]
    twice = inspect_prompt("", model, tokenizer, PROMPT, ["dog", "dog"], top=12)
    assert len(twice.examples[0]["candidates"]) == 12


@pytest.mark.parametrize(
    ("prompt", "words", "message"),
    [
        (PROMPT, ["cats", "catty"], "start with the same token"),
        (PROMPT, ["+cat"], "merges with the prompt"),
        (PROMPT, [" "], "A candidate is empty"),
        (" ", [], "The prompt is empty"),
        ("cat " * 17, [], "17 tokens, and the model takes 16"),
    ],
)
def test_bad_text(tokenizer, prompt, words, message):
    with pytest.raises(InputError, match=message):
        inspect_prompt("", tiny("gpt2"), tokenizer, prompt, words)


@pytest.mark.parametrize(
    ("kind", "settings"), [("gemma2", {"head_dim": 4}), ("opt", {"ffn_dim": 32}), ("rwkv", {})]
)
def test_other_layouts_are_refused_by_name(tokenizer, kind, settings):
    model = tiny(kind, **settings)
    with pytest.raises(InputError, match=f"{type(model).__name__} cannot be split"):
        inspect_prompt(kind, model, tokenizer, PROMPT)


def test_the_command_on_a_folder(cli, tokenizer):
    for part in (tiny("gpt2"), tokenizer):
        part.save_pretrained("my model")
    done = cli("inspect", "my model", "--prompt", "the <b> $\x1b[2J", "--candidates", "cat", "dog")
    (page,) = Path("runs/inspect").glob("my model-*/index.html")
    assert done.code == 0 and "the <b> $\\x1b[2J" in done.out and "<b>" not in page.read_text()
    assert "give it a --prompt" in cli("inspect", "my model").err
    assert "is for runs" in cli("inspect", "my model", "--prompt", "cat", "--row", 1).err
    assert "not valid UTF-8" in cli("inspect", "my model", "--prompt", "\udcff").err


@pytest.mark.slow
def test_distilgpt2_reads_a_fact_from_its_context(cli):
    def lead(prompt):
        words = ["--prompt", prompt, "--candidates", "Canberra", "Sydney", "--out", "out"]
        assert cli("inspect", "distilbert/distilgpt2", *words).code == 0
        found = json.loads(Path("out/inspect.json").read_text())
        assert max(row["induction"] for row in found["tables"]["heads"]) > 0.5
        canberra, sydney = found["examples"][0]["candidates"]
        return {key: canberra[key] - sydney[key] for key in ("context", "logit")}

    question = "The capital of Australia is"
    alone, told = lead(question), lead(f"{question} Canberra. {question}")
    assert alone["logit"] < 0 < told["logit"] and told["context"] > alone["context"] + 1
