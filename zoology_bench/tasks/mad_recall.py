"""MAD's recall tasks (arXiv 2403.17844). They train on every next token, and score repeats."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zoology_bench.errors import at_least, require
from zoology_bench.tasks.base import Stage, Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.mqar import MQAR
from zoology_bench.tasks.sampling import commonest, distinct, interleave, occurrences, one_of, pick
from zoology_bench.tasks.stages import (
    FIRST_LOAD,
    doublings,
    keys_and_values,
    vocabularies,
    vocabulary_stage,
)

FIRST_LENGTH = 16


@dataclass(frozen=True)
class InContextRecall(Task):
    """Keys are drawn with replacement and keep their first value. The last pair is a repeat.

    inputs    2 9 5 8 2 9 14 15 5 8      14 and 15 are noise, which takes the top tokens
    targets   . . . . 9 . .  .  8 .
    """

    vocab_size: int = 16
    seq_len: int = 128
    noise: float = 0.0
    noise_tokens: int = 0
    loss = "next_token"
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(4, seq_len=self.seq_len)
        at_least(0, noise_tokens=self.noise_tokens)
        at_least(self.noise_tokens + 2, vocab_size=self.vocab_size)
        require(self.seq_len % 2 == 0, f"seq_len={self.seq_len} must be even.")
        require(0 <= self.noise < 1, f"noise={self.noise} must be at least 0 and below 1.")
        require(not self.noise or self.noise_tokens > 0, f"noise={self.noise} needs noise_tokens.")

    @property
    def chance(self) -> float:
        return 1 / ((self.vocab_size - self.noise_tokens + 1) // 2)

    @cached_property
    def guessing(self) -> float:
        """Of answering with the commonest value so far, by simulation."""
        examples = self.sample(1 + 2**18 // self.seq_len, np.random.default_rng(0))
        assert examples.roles is not None
        values, answers = examples.inputs[:, 1::2], examples.targets[:, 2::2]
        guesses = commonest(values, examples.roles[:, 1::2] == Role.VALUE)[:, :-1]
        return float((guesses == answers)[answers != IGNORE].mean())

    def stages(self) -> list[Stage]:
        """MQAR over the same keys and values teaches the look-up; then the rows grow."""
        top = self.vocab_size - self.noise_tokens
        return [*_look_up(top, self.vocab_size, self.seq_len), *_shorter(self, FIRST_LENGTH)]

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        shape, top = (n, self.seq_len // 2), self.vocab_size - self.noise_tokens
        keys = rng.integers(0, top // 2, shape)
        values: Tokens = rng.integers(top // 2, top, shape)
        rows, column = np.arange(n), np.arange(shape[1])
        real = rng.random(shape) >= self.noise
        real[rows, rng.integers(0, shape[1] - 1, n)], real[:, -1] = True, False
        keys[~real] = rng.integers(top, max(top + 1, self.vocab_size), (~real).sum())
        first = occurrences(keys).first
        first[:, -1:], real[:, -1] = one_of(rng, real & (first == column)), True
        keys[:, -1:], values = pick(keys, first[:, -1:]), pick(values, first)
        values[~real] = rng.integers(top, max(top + 1, self.vocab_size), (~real).sum())
        asked = real & (first < column)
        targets = interleave(np.where(asked, values, IGNORE), np.full(shape, IGNORE))
        key_roles = np.where(asked, np.int8(Role.QUERY), real * np.int8(Role.KEY))
        roles = interleave(key_roles.astype(np.int8), real * np.int8(Role.VALUE))
        return Examples(interleave(keys, values), targets, roles=roles)


@dataclass(frozen=True)
class FuzzyRecall(Task):
    """Keys and values are tuples of different tokens. Held-out keys have the full length.

    inputs    15 1 3 9 2 8 11 3 1 12 2 8 11      15 pads; (1, 3) and (3, 1) are different keys
    targets   .  . . . . . .  . . .  8 11 .
    """

    vocab_size: int = 16
    seq_len: int = 128
    key_tokens: int = 3
    value_tokens: int = 3
    loss = "next_token"
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(1, key_tokens=self.key_tokens, value_tokens=self.value_tokens)
        at_least(2 * max(self.key_tokens, self.value_tokens) + 1, vocab_size=self.vocab_size)
        at_least(2 * (self.key_tokens + self.value_tokens), seq_len=self.seq_len)
        require(
            self.vocab_size**self.key_tokens * self.seq_len < 2**62,
            f"key_tokens={self.key_tokens} is too many for vocab_size={self.vocab_size}.",
        )

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size // 2)

    def stages(self) -> list[Stage]:
        return _shorter(self, 4 * (self.key_tokens + self.value_tokens))

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        return self._sample(n, rng, shortest_key=1)

    def sample_held_out(self, n: int, rng: np.random.Generator) -> Examples:
        return self._sample(n, rng, self.key_tokens)

    def _sample(self, n: int, rng: np.random.Generator, shortest_key: int) -> Examples:
        length, pad = self.seq_len, self.vocab_size - 1
        shape = n, length // (shortest_key + 1)  # more pairs than can fit
        keys = _tuples(rng, shape, shortest_key, self.key_tokens, 0, pad // 2)
        values = _tuples(rng, shape, 1, self.value_tokens, pad // 2, pad)
        first = occurrences((keys.clip(-1) + 1) @ pad ** np.arange(self.key_tokens)).first
        rows, widest = np.arange(n)[:, None], self.key_tokens + self.value_tokens
        pairs = np.concatenate([keys, values[rows, first]], 2)
        kept = (pairs != IGNORE).sum(2).cumsum(1) <= length - widest
        repeated = first < np.arange(shape[1])
        pairs[:, -1:] = pairs[rows, one_of(rng, kept)]
        kept[:, -1] = repeated[:, -1] = True

        used = (pairs != IGNORE) & kept[..., None]
        is_value = np.arange(widest) >= self.key_tokens
        filled = np.arange(length) >= length - used.sum((1, 2))[:, None]
        inputs, roles = np.full((n, length), pad), np.full((n, length), Role.PADDING, np.int8)
        inputs[filled] = pairs[used]
        key_roles = np.where(repeated, np.int8(Role.QUERY), np.int8(Role.KEY))[..., None]
        roles[filled] = np.where(is_value, np.int8(Role.VALUE), key_roles)[used]
        answer = np.zeros((n, length), bool)
        answer[filled] = (is_value & repeated[..., None])[used]
        targets = np.roll(np.where(answer, inputs, IGNORE), -1, 1)
        return Examples(inputs, targets, roles=roles)


def _look_up(top: int, vocab_size: int, seq_len: int) -> list[Stage]:
    """Three pairs, from more and more of the `top` tokens that are keys and values."""
    length, least = 4 * FIRST_LOAD, 2 * FIRST_LOAD + 2
    sizes = [*vocabularies(least, top), top] if top >= least and seq_len >= length else []
    return [
        vocabulary_stage(MQAR(size, length, FIRST_LOAD), keys_and_values(size, top), vocab_size)
        for size in sizes
    ]


def _shorter(task: InContextRecall | FuzzyRecall, first: int) -> list[Stage]:
    return [Stage(f"{n} tokens", replace(task, seq_len=n)) for n in doublings(first, task.seq_len)]


def _tuples(
    rng: np.random.Generator, shape: tuple[int, int], fewest: int, most: int, low: int, high: int
) -> Tokens:
    """(*shape, most): different tokens from [low, high), then IGNORE."""
    tokens = distinct(rng, shape[0] * shape[1], most, low, high).reshape(*shape, most)
    return np.where(np.arange(most) < rng.integers(fewest, most + 1, (*shape, 1)), tokens, IGNORE)
