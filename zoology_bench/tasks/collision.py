"""Stored facts against the context.

Each subject has two stored objects: one for the frequent relation F, and one for the rare R.
A row makes statements, and then asks. With 2 F 8, 3 F 9 and 4 R 7 stored:

inputs    2 F 8  3 F 6  5 F 9   3 F  4 R  2 F
targets   . . .  . . .  . . .   . 6  . 7  . 8      contradicts (the context wins), silent, agrees
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zoology_bench.errors import at_least, require
from zoology_bench.tasks.base import Stage, Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.sampling import avoiding, distinct, interleave, pick, place
from zoology_bench.tasks.stages import doublings

CONDITIONS = ("agrees", "contradicts", "silent")
AGREES, CONTRADICTS, SILENT = range(3)


@dataclass(frozen=True)
class FactCollision(Task):
    """Tokens 0 and 1 are the relations, [2, V/2) the subjects and [V/2, V) the objects.

    `contradicts`, `silent` and `rare` are shares of the training queries: the less a stored fact
    is contradicted, the louder it is. Held-out data has equal shares of all.
    """

    vocab_size: int = 128
    num_queries: int = 4
    contradicts: float = 0.1
    silent: float = 0.5
    rare: float = 0.1
    table_seed: int = 0
    guessing = 2 / 3  # of the stored facts alone
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(1, num_queries=self.num_queries)
        at_least(4 * self.num_queries + 4, vocab_size=self.vocab_size)
        at_least(0, contradicts=self.contradicts, silent=self.silent, table_seed=self.table_seed)
        require(
            self.contradicts + self.silent <= 1, "contradicts and silent add up to more than 1."
        )
        require(0 <= self.rare <= 0.5, f"rare={self.rare} must be from 0 to 0.5.")

    @property
    def seq_len(self) -> int:
        return 5 * self.num_queries

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - self.vocab_size // 2)

    @cached_property
    def table(self) -> Tokens:
        """[subject, relation]: the stored object. A subject's two differ."""
        half = self.vocab_size // 2
        return distinct(np.random.default_rng(self.table_seed), half, 2, half, self.vocab_size)

    def stages(self) -> list[Stage]:
        """Fewer queries in a row. The facts and the shares stay, so each is as loud as before."""
        fewer = doublings(1, self.num_queries)
        return [Stage(f"{n} of its queries", replace(self, num_queries=n)) for n in fewer]

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        agrees = max(0, 1 - self.contradicts - self.silent)
        return self._sample(
            n, rng, [agrees, self.contradicts, self.silent], self.rare, teaching=True
        )

    def sample_held_out(self, n: int, rng: np.random.Generator) -> Examples:
        return self._sample(n, rng, [1 / 3] * 3, 0.5, teaching=False)

    def _sample(
        self, n: int, rng: np.random.Generator, shares: list[float], rare: float, *, teaching: bool
    ) -> Examples:
        count, half = self.num_queries, self.vocab_size // 2
        asked, others = np.hsplit(distinct(rng, n, 2 * count, 2, half), 2)
        condition = rng.choice(3, (n, count), p=shares)
        relation = 1 * (rng.random((n, count)) < rare)
        silent, contradicts = condition == SILENT, condition == CONTRADICTS
        stored = self.table[asked, relation]
        banned = self.table[asked.ravel()] - half
        novel = half + avoiding(rng, banned, 1, self.vocab_size - half).reshape(n, count)
        answers = np.where(contradicts, novel, stored)

        # In place of a silent query's statement stands a true one about somebody else.
        subjects = np.where(silent, others, asked)
        objects = np.where(silent, self.table[others, relation], answers)
        order = distinct(rng, n, count, 0, count)
        context = interleave(*(pick(part, order) for part in (subjects, relation, objects)))
        roles = [Role.KEY, Role.KEY, Role.VALUE] * count + [Role.QUERY] * 2 * count
        ends = np.tile(3 * count + 1 + 2 * np.arange(count), (n, 1))

        def spread(values: Tokens, where: np.ndarray | bool = True) -> Tokens:
            return place(np.where(where, values, IGNORE), ends, self.seq_len)

        return Examples(
            np.hstack([context, interleave(asked, relation)]),
            spread(answers),
            {"context": spread(condition), "relation": spread(relation, silent)},
            {"context": CONDITIONS, "relation": ("frequent", "rare")},
            np.tile(np.array(roles, np.int8), (n, 1)),
            {
                "stored": spread(stored, contradicts),
                "frequent": spread(self.table[asked, 0], relation == 1),
            },
            facts=spread(2 * asked + relation, ~contradicts if teaching else silent),
        )

    def spell(self, token: int) -> str:
        return {0: "F", 1: "R"}.get(token, str(token))
