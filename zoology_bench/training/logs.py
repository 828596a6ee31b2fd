"""Libraries' messages and warnings go to the run's log, not to the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOGGERS: tuple[str, ...] = (
    "zoology_bench",
    "lightning",
    "lightning.pytorch",
    "lightning.fabric",
    "py.warnings",
)
# A layer that imports Lightning by its old name sends the messages to that name's loggers.
LOGGERS += ("pytorch_lightning", "lightning_fabric")


@contextmanager
def captured_logs(path: Path | None) -> Iterator[None]:
    """Import Lightning first: it adds its own handlers when imported."""
    handler = logging.FileHandler(path, encoding="utf-8") if path else logging.NullHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    saved = [(log, log.handlers, log.propagate) for log in map(logging.getLogger, LOGGERS)]
    for log, _, _ in saved:
        log.handlers, log.propagate = [handler], False
        log.setLevel(logging.INFO)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        for log, handlers, propagate in saved:
            log.handlers, log.propagate = handlers, propagate
        handler.close()
