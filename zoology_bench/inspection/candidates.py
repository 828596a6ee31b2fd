"""Words that might follow a prompt, as a pretrained model's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from zoology_bench.errors import require
from zoology_bench.training.machine import require_fits

WEIGHT_BYTES = 12  # a layer's scores, masked scores and weights exist at once


@dataclass(frozen=True)
class Candidate:
    """A word that may follow the prompt."""

    name: str
    tokens: list[int]
    probability: float | None = None  # of all its tokens in turn


def spelled(tokenizer: Any, tokens: Sequence[int]) -> str:
    """The tokens as quoted text, joined by plus signs."""
    return " + ".join(repr(tokenizer.decode([token])) for token in tokens)


def position_limit(model: Any) -> int | None:
    """The longest input that the model's config allows, if it says."""
    return getattr(model.config, "max_position_embeddings", None)


def require_length(model: Any, length: int) -> None:
    """Refuses a text that the model cannot take, or whose attention weights cannot fit."""
    limit = position_limit(model) or length
    require(length <= limit, f"The text has {length:,} tokens, and the model takes {limit:,}.")
    heads = getattr(model.config, "num_attention_heads", 0)
    require_fits(WEIGHT_BYTES * heads * length**2, f"the attention weights of {length:,} tokens")


def named(model: Any, tokenizer: Any, prompt: str, words: Sequence[str]) -> list[Candidate]:
    """A space is put before each word, unless there is one already or the word starts with +."""
    ids, found = tokenizer(prompt)["input_ids"], dict[int, Candidate]()
    for word in words:
        joined = word.startswith("+") and len(word) > 1
        space = "" if joined or prompt[-1].isspace() or word[:1].isspace() else " "
        both = tokenizer(prompt + space + word[joined:])["input_ids"]
        require(bool(word) and both != ids, "A candidate is empty.")
        require(
            both[: len(ids)] == ids,
            f"{word!r} merges with the prompt's last token. End the prompt at the end of a word, "
            "without a space.",
        )
        require_length(model, len(both) - 1)
        tokens = both[len(ids) :]
        name = spelled(tokenizer, tokens)
        if twin := found.get(tokens[0]):
            require(
                twin.tokens == tokens,
                f"{twin.name} and {name} start with the same token, so their votes are the same. "
                "Move what they share into the prompt, and name the rest as +REST.",
            )
        output = model(torch.tensor([both[:-1]]), use_cache=False, logits_to_keep=len(tokens))
        steps = output.logits[0, -len(tokens) :].double().softmax(-1)[range(len(tokens)), tokens]
        found[tokens[0]] = Candidate(name, tokens, float(steps.prod()))
    return [*found.values()]


def with_rivals(tokenizer: Any, given: list[Candidate], tokens: Sequence[int]) -> list[Candidate]:
    """The given candidates, and each of `tokens` that none of them starts with."""
    found = list(given)
    for token in tokens:
        name = spelled(tokenizer, [token])
        if all(token != other.tokens[0] for other in found):
            taken = any(name == other.name for other in found)  # as pieces of one character do
            found.append(Candidate(f"{name} #{token}" if taken else name, [token]))
    return found
