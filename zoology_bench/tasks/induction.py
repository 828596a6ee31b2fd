"""Global bigrams against in-context ones (arXiv 2306.00802).

inputs    7 3 9 4 1 3 9 2      in this row, the trigger 3 is always followed by 9
targets   . . . . . 9 . .      scored from its second occurrence on

Every other token is followed by a draw from one fixed bigram table. There, the probe `bigram`
asks for the table's likeliest next token.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoology_bench.errors import InputError, at_least, require
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.sampling import commonest, occurrences, weighted_distinct, zipf

ROW_EXPONENT = 1.5  # a row's entropy is then near that of English letters, about 2.4 nats
MAX_VOCABULARY = 4096  # the table is square


@dataclass(frozen=True)
class Induction(Task):
    """The table comes from `table_seed`, or from the commonest characters of the file `text`."""

    vocab_size: int = 65
    seq_len: int = 256
    num_triggers: int = 5
    fixed_triggers: bool = False
    table_seed: int = 0
    text: str | None = None
    paths = ("text",)
    loss = "next_token"
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(1, num_triggers=self.num_triggers)
        at_least(0, table_seed=self.table_seed)
        at_least(self.num_triggers + 1, vocab_size=self.vocab_size)
        at_least(8, seq_len=self.seq_len)
        require(self.vocab_size <= MAX_VOCABULARY, f"vocab_size is at most {MAX_VOCABULARY}.")
        require(not (self.text and self.table_seed), "table_seed has no effect beside text.")
        require(
            len(self.bigrams) == self.vocab_size, f"text has only {len(self.bigrams)} characters."
        )

    @property
    def chance(self) -> float:
        return 1 / self.vocab_size

    @cached_property
    def guessing(self) -> float:
        """Of answering with the row's commonest token so far, by simulation."""
        examples = self.sample(1 + 2**17 // self.seq_len, np.random.default_rng(0))
        right = (commonest(examples.inputs) == examples.targets)[examples.targets != IGNORE]
        return float(right.mean()) if right.size else self.chance

    @property
    def fingerprint(self) -> str | None:
        return hashlib.sha256(self.bigrams.tobytes()).hexdigest() if self.text else None

    @cached_property
    def bigrams(self) -> NDArray[np.floating]:
        """(V, V): the probability of each next token."""
        size = self.vocab_size
        if self.text:
            counts = _count_bigrams(self.text, size)
            return counts / counts.sum(1, keepdims=True)
        # Each row ranks the tokens anew, with the same ones tending to come first.
        race = np.random.default_rng(self.table_seed).standard_exponential((size, size))
        return zipf(size, ROW_EXPONENT)[(race / zipf(size, 1)).argsort().argsort()]

    @cached_property
    def unigrams(self) -> NDArray[np.floating]:
        """How often each token comes up under the table."""
        shares = total = np.full(self.vocab_size, 1e-3 / self.vocab_size)
        for _ in range(200):
            total = total + (shares := shares @ self.bigrams)
        return total / total.sum()

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        size, count, rows = self.vocab_size, self.num_triggers, np.arange(n)
        if self.fixed_triggers:
            triggers: Tokens = np.tile(np.argsort(-self.unigrams, kind="stable")[:count], (n, 1))
        else:
            triggers = weighted_distinct(rng, n, count, self.unigrams)
        outputs = np.full((n, size), IGNORE, np.int16)
        outputs[rows[:, None], triggers] = rng.integers(0, size, (n, count))
        # Row r of the table is the stretch (r, r + 1] of one rising list.
        bounds = (self.bigrams.cumsum(1).clip(max=1) + np.arange(size)[:, None]).ravel()
        steps = [rng.choice(size, n, p=self.unigrams)]
        for _ in range(self.seq_len - 1):
            last = steps[-1]
            drawn = np.searchsorted(bounds, last + rng.random(n), "right") - size * last
            bound = outputs[rows, last]
            steps.append(np.where(bound == IGNORE, drawn.clip(max=size - 1), bound))

        inputs = np.stack(steps, 1)
        bound = outputs[rows[:, None], inputs].astype(np.int64)
        trigger, again = bound != IGNORE, occurrences(inputs).before > 0
        roles = np.zeros(inputs.shape, np.int8)
        roles[:, 1:][trigger[:, :-1]] = Role.VALUE
        roles[trigger & ~again], roles[trigger & again] = Role.KEY, Role.QUERY
        likeliest = np.where(trigger, IGNORE, self.bigrams.argmax(1)[inputs])
        targets = np.where(again, bound, IGNORE)
        return Examples(inputs, targets, roles=roles, probes={"bigram": likeliest})


def _count_bigrams(path: str, size: int) -> NDArray[np.floating]:
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read text={path} as UTF-8: {error}") from error
    characters = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    _, tokens, counts = np.unique(characters, return_inverse=True, return_counts=True)
    tokens, size = np.argsort(-counts, kind="stable").argsort()[tokens], min(size, len(counts))
    tokens = tokens[tokens < size]
    pairs = tokens * size + np.roll(tokens, -1)  # as a ring, so that every token has a successor
    return np.bincount(pairs, minlength=size * size).reshape(size, size).astype(float)
