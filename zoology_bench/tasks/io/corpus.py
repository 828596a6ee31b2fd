"""Documents to three streams of token ids. They are made once, and mapped from a cache on disk."""

import hashlib
import json
import os
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import metadata
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from zoology_bench.errors import require
from zoology_bench.tasks.examples import Tokens
from zoology_bench.tasks.io import excerpts, near_copies, tokenizing
from zoology_bench.tasks.io.documents import Documents, Reader
from zoology_bench.tasks.io.sources import stamps
from zoology_bench.tasks.io.splits import SPLITS, Assignment

CACHE = "ZOOLOGY_BENCH_CACHE"
INDEX, TOKENIZER = "index.json", "tokenizer.json"
Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Corpus:
    tokens: dict[str, Tokens]
    documents: dict[str, Hashes]
    duplicates: int  # documents left out
    near_copies: int  # and those left out of training
    files: Assignment
    tokenizer: Any
    tokenizer_file: Path
    digest: str


def open_corpus(
    source: Documents, tokenizer: str | None, vocab_size: int, holdout: float, keep_near: bool
) -> Corpus:
    """Without a `tokenizer`, one of `vocab_size` is trained on the training documents."""
    cache = Path(os.environ.get(CACHE) or user_cache_path("zoology-bench")).expanduser() / "text"
    state = stamps(source.path), tokenizer and stamps(tokenizer), Path.cwd()
    return _open(source, tokenizer, vocab_size, holdout, keep_near, cache, state)


@lru_cache(maxsize=4)  # each run of a sweep builds its task several times
def _open(
    source: Documents,
    name: str | None,
    vocab_size: int,
    holdout: float,
    keep_near: bool,
    cache: Path,
    _: object,
) -> Corpus:
    given = tokenizing.load(name) if name else None
    making = [given.to_str() if given else vocab_size, holdout, keep_near]
    making += map(metadata.version, ("tokenizers", "datasketch"))
    key = hashlib.sha256(json.dumps(making).encode())
    for code in (__file__, tokenizing.__file__, near_copies.__file__, excerpts.__file__):
        key.update(Path(code).read_bytes())
    with source.open() as (readers, files):
        hashes = {s: _hashes(s, readers[s], key) for s in SPLITS if s in readers}
        chosen = _split(hashes, holdout, source.path)
        duplicates = sum(map(len, hashes.values())) - sum(int(f.sum()) for _, f in chosen.values())
        training = chosen["train"][1]

        def read(split: str) -> Iterator[str]:
            origin, flags = chosen[split]
            return compress(readers[origin](), flags)

        folder = cache / key.hexdigest()[:24]
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if index := _read_index(folder):
                copies = index["near_copies"]
            else:
                held_out = chain(read("valid"), read("test"))
                copies = [] if keep_near else near_copies.near_copies(read("train"), held_out)
            training[np.flatnonzero(training)[copies]] = False
            require(
                bool(training.any()),
                f"Every training document of {source.path} is a near-copy of held-out text. "
                "If that is meant, say task.near_copies=keep.",
            )
            if not index:
                tokenizer = given or tokenizing.train(read("train"), vocab_size)
                index = _write(folder, tokenizer, {split: read(split) for split in SPLITS}, copies)
    return Corpus(
        {split: np.memmap(folder / split, index["dtype"], "r") for split in SPLITS},
        {split: hashes[origin][flags] for split, (origin, flags) in chosen.items()},
        duplicates,
        len(copies),
        files,
        tokenizing.load(str(folder / TOKENIZER)),
        folder / TOKENIZER,
        index["digest"],
    )


def _hashes(split: str, read: Reader, key: Any) -> Hashes:
    """Texts that differ only in spacing or case are the same document. `key` gets them exactly."""

    def of(text: str) -> int:
        key.update(f"{split} {len(text)} {text}".encode())
        plain = text.casefold().encode().translate(None, string.whitespace.encode())
        return int.from_bytes(hashlib.sha256(plain).digest()[:8])

    return np.fromiter(map(of, read()), np.uint64)


def _split(
    hashes: Mapping[str, Hashes], holdout: float, path: str
) -> dict[str, tuple[str, NDArray[np.bool_]]]:
    """Each of our splits: the stored split that it comes from, and which documents there.

    Only a document's first copy counts, and the test split is read first.
    """
    chosen, seen = {}, np.empty(0, np.uint64)
    for split in (split for split in reversed(SPLITS) if split in hashes):
        distinct, first = np.unique(hashes[split], return_index=True)
        chosen[split] = split, first[~np.isin(distinct, seen)]  # in the order of their hashes
        require(len(chosen[split][1]) > 0, f"{path} has no text for the {split} split.")
        seen = np.union1d(seen, distinct)
    total = len(chosen["train"][1])
    for split in (split for split in reversed(SPLITS) if split not in hashes):
        cut, left = np.split(chosen["train"][1], [max(1, round(holdout * total))])
        require(
            len(left) > 0,
            f"{path} has {total} distinct document(s), too few to hold some out. "
            "task.passage=1000 cuts text files into documents of about 1,000 characters.",
        )
        chosen |= {split: ("train", cut), "train": ("train", left)}
    return {
        split: (origin, np.isin(np.arange(len(hashes[origin])), places))
        for split, (origin, places) in chosen.items()
    }


def _write(
    folder: Path, tokenizer: Any, texts: Mapping[str, Iterator[str]], copies: list[int]
) -> dict[str, Any]:
    """The index comes last. The digest is of the ids, which is all that a model meets."""
    (folder / INDEX).unlink(missing_ok=True)
    tokenizer.save(str(folder / TOKENIZER))
    size = tokenizing.vocab_size(tokenizer)
    dtype, digest = np.min_scalar_type(size - 1), hashlib.sha256(str(size).encode())
    for split, documents in texts.items():
        digest.update(split.encode())
        with (folder / split).open("wb") as file:
            for ids in tokenizing.encode(tokenizer, documents):
                file.write(packed := np.array(ids, dtype).tobytes())
                digest.update(packed)
            require(file.tell() > 0, f"The tokenizer finds no token in the {split} split.")
    sizes = {name: (folder / name).stat().st_size for name in (*SPLITS, TOKENIZER)}
    index = {
        "dtype": dtype.str,
        "digest": digest.hexdigest(),
        "sizes": sizes,
        "near_copies": copies,
    }
    (folder / INDEX).write_text(json.dumps(index))
    return index


def _read_index(folder: Path) -> dict[str, Any]:
    """Empty unless the folder is whole."""
    try:
        index: dict[str, Any] = json.loads((folder / INDEX).read_bytes())
        sizes = {name: (folder / name).stat().st_size for name in index["sizes"]}
    except OSError, ValueError:
        return {}
    return index if sizes == index["sizes"] else {}
