"""Facts that hold for the whole run. No row shows them, so only the weights can know them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zoology_bench.errors import at_least, require
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.sampling import interleave, zipf

MAX_FACTS = 2**24


@dataclass(frozen=True)
class Facts(Task):
    """Fact r is asked with weight r^-exponent. Keys come from [0, V/2), values from [V/2, V).

    A key is several tokens, so that the embedding table cannot hold its value.

    inputs    3 5 0 3 3 5      (3, 5) is always 9
    targets   . 9 . 8 . 9
    """

    vocab_size: int = 512
    seq_len: int = 16
    num_facts: int = 16384
    key_tokens: int = 2
    exponent: float = 1.0
    table_seed: int = 0
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(1, num_facts=self.num_facts, key_tokens=self.key_tokens, seq_len=self.seq_len)
        at_least(2, vocab_size=self.vocab_size)
        at_least(0, exponent=self.exponent, table_seed=self.table_seed)
        size = f"key_tokens={self.key_tokens} and vocab_size={self.vocab_size}"
        require((self.key_tokens + 1) * self.vocab_size.bit_length() < 63, f"{size} are too large.")
        most = min(MAX_FACTS, (self.vocab_size // 2) ** self.key_tokens)
        require(self.num_facts <= most, f"num_facts={self.num_facts}: {size} allow {most:,}.")
        require(
            self.seq_len % self.key_tokens == 0,
            f"seq_len={self.seq_len} must be a multiple of key_tokens={self.key_tokens}.",
        )

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - self.vocab_size // 2)

    @property
    def guessing(self) -> float:
        """Of always giving the commonest answer."""
        return float(np.bincount(self.table[:, -1], zipf(self.num_facts, self.exponent)).max())

    @cached_property
    def table(self) -> Tokens:
        """A row per fact, commonest first: its key, then its value. More facts only add rows."""
        half = self.vocab_size // 2
        shape = *[half] * self.key_tokens, self.vocab_size - half
        draws = self.num_facts
        while True:
            draws *= 2
            codes = np.random.default_rng(self.table_seed).integers(0, np.prod(shape), draws)
            new = np.sort(np.unique(codes // shape[-1], return_index=True)[1])[: self.num_facts]
            if len(new) == self.num_facts:
                *key, value = np.unravel_index(codes[new], shape)
                return np.stack([*key, half + value], 1)

    @cached_property
    def _bounds(self) -> np.ndarray:
        return zipf(self.num_facts, self.exponent).cumsum()[:-1]

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        facts = np.searchsorted(self._bounds, rng.random((n, self.seq_len // self.key_tokens)))
        *key, value = np.moveaxis(self.table[facts], 2, 0)
        unscored = [np.full_like(facts, IGNORE)] * (self.key_tokens - 1)
        tops = 10 ** np.arange(1, len(str(self.num_facts - 1)) + 1)
        bands = [f"ranks {top // 10 + (top > 10)}-{top}" for top in tops]
        return Examples(
            interleave(*key),
            interleave(*unscored, value),
            {"frequency": interleave(*unscored, np.searchsorted(tops, facts, "right"))},
            {"frequency": bands},
            roles=np.full((n, self.seq_len), Role.QUERY, np.int8),
            facts=interleave(*unscored, facts),
        )


@dataclass(frozen=True)
class Memorization(Task):
    """MAD's one-to-one map from keys to values (arXiv 2403.17844). V - 1 asks for the value.

    inputs    3 | 0 | 3 |
    targets   . 9 . 8 . 9
    """

    vocab_size: int = 256
    seq_len: int = 32
    table_seed: int = 0
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(3, vocab_size=self.vocab_size)
        at_least(2, seq_len=self.seq_len)
        at_least(0, table_seed=self.table_seed)
        require(self.seq_len % 2 == 0, f"seq_len={self.seq_len} must be even.")

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size // 2)

    @cached_property
    def table(self) -> Tokens:
        """Each key's value."""
        keys = (self.vocab_size - 1) // 2
        values = np.arange(keys, self.vocab_size - 1)
        return np.random.default_rng(self.table_seed).permutation(values)[:keys]

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        keys = rng.integers(0, len(self.table), (n, self.seq_len // 2))
        unscored = np.full_like(keys, IGNORE)
        return Examples(
            interleave(keys, np.full_like(keys, self.vocab_size - 1)),
            interleave(unscored, self.table[keys]),
            roles=np.tile(np.array([Role.QUERY, Role.MARKER], np.int8), keys.shape),
            facts=interleave(unscored, keys),
        )

    def spell(self, token: int) -> str:
        return "|" if token == self.vocab_size - 1 else str(token)
