"""Language modelling on a user's text, scored apart on recall hits and on the rest."""

import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zoology_bench.errors import InputError, at_least, require
from zoology_bench.tasks import bigrams
from zoology_bench.tasks.base import SplitSource, StoredTask
from zoology_bench.tasks.examples import Examples, Role, Tokens
from zoology_bench.tasks.io import tokenizing
from zoology_bench.tasks.io.corpus import Corpus, open_corpus
from zoology_bench.tasks.io.documents import Documents
from zoology_bench.tasks.io.splits import describe

VOCAB_SIZE = 8192
PROBES, PROBE_TOKENS, MOST_FOUND = 20, 64, 0.2  # boilerplate recurs in any two texts


@dataclass(frozen=True)
class Text(Documents, StoredTask):
    """A row is a window on its split's documents, which stand end to end.

    inputs    Dr  Ok  afor  said  that  Ok    afor
    targets   Ok  afor said that  Ok    afor  was      the second "afor" is a hit, if rare
    """

    seq_len: int = 256
    vocab_size: int | None = None  # type: ignore[assignment]  # the tokenizer's, unless given
    tokenizer: str | None = None
    holdout: float = 0.05
    rare: int | None = None
    near_copies: Literal["drop", "keep"] = "drop"
    paths = ("path", "tokenizer")
    loss = "next_token"
    criterion = "loss"
    pretrained_reads = "text"

    def __post_init__(self) -> None:
        require(0 < self.holdout < 0.5, f"holdout={self.holdout} must be above 0 and below 0.5.")
        at_least(2, seq_len=self.seq_len)
        for name, least in {"vocab_size": 1, "passage": 1, "rare": 0}.items():
            if getattr(self, name) is not None:
                at_least(least, **{name: getattr(self, name)})
        if not self.tokenizer:
            at_least(tokenizing.SMALLEST, vocab_size=self.vocab_size or VOCAB_SIZE)
        size = tokenizing.vocab_size(self.corpus.tokenizer)
        require(
            not self.tokenizer or self.vocab_size in (None, size),
            f"The tokenizer has {size} tokens, not vocab_size={self.vocab_size}.",
        )
        object.__setattr__(self, "vocab_size", size)
        for split, tokens in self.corpus.tokens.items():
            require(
                len(tokens) > self.seq_len,
                f"The {split} split has {len(tokens):,} tokens, too few for one row of "
                f"seq_len={self.seq_len}. Give more text, or raise task.holdout.",
            )

    @cached_property
    def corpus(self) -> Corpus:
        source = Documents(**{field.name: getattr(self, field.name) for field in fields(Documents)})
        size = 0 if self.tokenizer else self.vocab_size or VOCAB_SIZE
        return open_corpus(source, self.tokenizer, size, self.holdout, self.near_copies == "keep")

    @cached_property
    def training(self) -> Tokens:
        """What a bigram is rare in."""
        return self.corpus.tokens["train"]

    @property
    def cutoff(self) -> int:
        return bigrams.cutoff(len(self.training)) if self.rare is None else self.rare

    @property
    def fingerprint(self) -> str:
        return self.corpus.digest

    @property
    def statistics(self) -> dict[str, int]:
        return {
            "documents": sum(map(len, self.corpus.documents.values())),
            "duplicates": self.corpus.duplicates,
            "near_copies": self.corpus.near_copies,
            "vocabulary": self.vocab_size or 0,
            "train_tokens": len(self.training),
            "hit_cutoff": self.cutoff,
        }

    @property
    def sources(self) -> dict[str, SplitSource]:
        sizes = {split: len(tokens) for split, tokens in self.corpus.tokens.items()}
        return describe(sizes, "tokens", self.corpus.files)

    @property
    def companions(self) -> list[Path]:
        return [self.corpus.tokenizer_file]

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        starts = len(self.corpus.tokens["train"]) - self.seq_len
        return self._windows("train", rng.integers(starts, size=n))

    def split(self, name: str, n: int | None = None) -> Examples:
        """Rows that do not overlap: all of them or, if there are more, always the same `n`."""
        total = (len(self.corpus.tokens[name]) - 1) // self.seq_len
        rows = np.sort(np.random.default_rng(0).permutation(total)[:n])
        examples = self._windows(name, rows * self.seq_len)
        return examples if name == "train" else bigrams.marked(examples, self.training, self.cutoff)

    def spell(self, token: int) -> str:
        text = self.corpus.tokenizer.decode([token], skip_special_tokens=False)
        return repr(text)[1:-1].replace(" ", "␣")

    def marks(self, examples: Examples) -> tuple[Tokens, dict[Role, str]]:
        roles = np.where(examples.slices[bigrams.HITS] == 1, Role.QUERY, Role.PLAIN)
        return roles, {Role.QUERY: "its target is a hit"}

    def after_training(self, **changes: Any) -> Text:
        """Other settings for a model that learned this text: it keeps its tokens and its counts."""
        fixed = {"tokenizer", "vocab_size"}
        if "path" not in changes:  # training text would get into the test split
            fixed |= changes.keys() - {"seq_len", "rare"}
        for name in fixed & changes.keys():
            raise InputError(
                f"task.{name} cannot change for a model that was trained on this text."
            )
        if "path" in changes:
            changes["tokenizer"] = str(self.corpus.tokenizer_file)
        other = replace(self, **changes)
        known = np.isin(other.corpus.documents["test"], self.corpus.documents["train"])
        require(
            not known.any(),
            f"The model was trained on {known.sum()} of the test documents of {other.path}.",
        )
        if "path" in changes:  # the same text may have been cut into other documents
            share = _share_found(other.corpus.tokens["test"], self.training)
            require(
                share <= MOST_FOUND,
                f"The model was trained on about {share:.0%} of the test text of {other.path}.",
            )
        object.__setattr__(other, "training", self.training)
        return other

    def _windows(self, split: str, starts: Tokens) -> Examples:
        windows = sliding_window_view(self.corpus.tokens[split], self.seq_len + 1)
        rows = np.asarray(windows[starts], np.int32)
        return Examples(rows[:, :-1], rows[:, 1:])


def _share_found(tokens: Tokens, training: Tokens) -> float:
    """Of evenly spaced stretches of `tokens`, those that `training` has word for word."""
    starts = np.linspace(0, max(0, len(tokens) - PROBE_TOKENS), PROBES, dtype=int)
    stretches = (tokens[start : start + PROBE_TOKENS].tobytes() for start in starts)
    return sum(bool(re.search(re.escape(s), training.data)) for s in stretches) / PROBES
