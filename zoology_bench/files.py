"""Writing files that appear whole or not at all."""

import json
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, whatever stops the writing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.randbits(40)}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def unless_disk_fails(path: Path) -> Iterator[None]:
    """For a file that the work can go on without, and that a later write may still bring."""
    try:
        yield
    except OSError as error:
        log.warning("Going on without writing %s: %s", path, error)


def write_json(path: Path, content: object) -> None:
    """Atomically, and laid out for reading."""
    with atomic(path) as file:
        file.write(json.dumps(content, indent=1).encode() + b"\n")
