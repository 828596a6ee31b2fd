"""A pretrained language model, scored on MQAR in its own vocabulary, or on text."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zoology_bench.checks.memory import data_bytes
from zoology_bench.config.build import build_task
from zoology_bench.config.compose import Composer
from zoology_bench.config.nested import Config
from zoology_bench.config.schema import canonical_task
from zoology_bench.config.signatures import locate
from zoology_bench.errors import InputError, one_line, require
from zoology_bench.evaluation.hub import ordinary_ids, quiet
from zoology_bench.files import write_json
from zoology_bench.ops.indexing import take
from zoology_bench.records.columns import evaluation
from zoology_bench.records.fingerprint import digest
from zoology_bench.records.record import Scores
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples, Tokens
from zoology_bench.tasks.io.sources import on_hub
from zoology_bench.terminal import progress_bar
from zoology_bench.training.batches import Batch
from zoology_bench.training.machine import require_fits
from zoology_bench.training.scoring import score_reader

LOGITS = 2**25  # computed at a time, unless one row has more
RARE_IN = "the training split of this text, as the model's own data is unknown"


@dataclass(frozen=True)
class Pretrained:
    """A transformers model and its tokenizer."""

    name: str
    model: Any
    tokenizer: Any

    @property
    def vocab_size(self) -> int:
        return int(self.model.get_input_embeddings().num_embeddings)

    @cached_property
    def ids(self) -> Tokens:
        """What a task's tokens stand for. Shuffled, so that keys are no commoner than values."""
        filler, *others = (i for i in ordinary_ids(self.tokenizer) if i < self.vocab_size)
        return np.array([filler, *np.random.default_rng(0).permutation(others)])

    @cached_property
    def start(self) -> list[int]:
        """The BOS token, if the tokenizer puts one before a text."""
        bos, plain = self.tokenizer.bos_token_id, self.tokenizer("a", add_special_tokens=False)
        first = self.tokenizer("a").input_ids[:1]
        return [bos] if first == [bos] and plain.input_ids[:1] != first else []

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        inputs, at, targets = (part.to(self.model.device) for part in batch)
        inputs = torch.cat([inputs.new_tensor(self.start).expand(len(inputs), -1), inputs], 1)
        logits = self.model(inputs, attention_mask=torch.ones_like(inputs), use_cache=False).logits
        logits = take(logits, at + len(self.start)).flatten(0, 1)
        return logits.argmax(-1), F.cross_entropy(logits, targets.flatten(), reduction="none")


def task_settings(composer: Composer, point: Config) -> Config:
    """What can be checked before the model is loaded. Unless given, vocab_size is left open."""
    for key in point:
        require(key.split(".")[0] == "task", f"evaluate changes task settings only, not {key}.")
    settings = canonical_task(composer.config(point)["task"])
    kind: Any = locate(settings, "task")
    require(
        isinstance(kind, type) and issubclass(kind, Task) and bool(kind.pretrained_reads),
        f"A pretrained model is scored on MQAR or on text, not on task={settings['name']}.",
    )
    require(not settings.get("tokenizer"), "task.tokenizer: a pretrained model has its own.")
    return settings if "task.vocab_size" in point else settings | {"vocab_size": None}


def evaluate(subject: Pretrained, settings: Config, rows: int, out: Path) -> Scores:
    """Keeps the scores in `out`."""
    _require_length(subject, settings["seq_len"])
    task = _build(subject, settings)
    data_bytes(task, rows)
    examples = task.draw("test", rows)
    if task.pretrained_reads == "ids":
        examples = _translated(examples, subject.ids)

    def read(batch: Batch) -> tuple[Tensor, Tensor]:
        bar.update(len(batch.inputs))
        return subject.read(batch)

    try:
        with quiet(), progress_bar("rows", total=len(examples.inputs)) as bar:
            result = score_reader(read, examples, subject.vocab_size, LOGITS // subject.vocab_size)
    except (RuntimeError, IndexError, ValueError) as error:
        raise InputError(f"{subject.name} fails on this task ({one_line(error)}).") from error
    require(bool(np.isfinite(result.loss)), f"{subject.name} gives a loss that is not finite.")
    settings = settings | {"vocab_size": task.vocab_size}
    where = subject.name if on_hub(subject.name) else str(Path(subject.name).expanduser().resolve())
    scored = {"model": where, "task": settings["name"], "rows": len(examples.inputs)}
    scores = evaluation(settings, task, result)
    scores.add(
        scored | {"bos": bool(subject.start), "params_total": subject.model.num_parameters()}
    )
    scores.add({"transformers_version": metadata.version("transformers")})
    if task.pretrained_reads == "text":
        scores.add({"rare_in": RARE_IN})
    name = re.sub(r"[^\w.+]+", "_", Path(where).name)
    write_json(out / f"{name}-{settings['name']}-{digest([scored, settings])}.json", scores.flat())
    return scores


def _require_length(subject: Pretrained, length: int) -> None:
    limit = getattr(subject.model.config.get_text_config(), "max_position_embeddings", None)
    needed = length + len(subject.start)
    require(
        needed <= (limit or needed),
        f"This model cannot take {length} tokens{' after its BOS' * len(subject.start)}: "
        f"its context is {limit}.",
    )
    what = f"the logits of task.seq_len={length}"
    require_fits(12 * needed * subject.vocab_size, what, subject.model.device.type)


def _build(subject: Pretrained, settings: Config) -> Task:
    if "tokenizer" not in settings:
        size = len(subject.ids) if settings["vocab_size"] is None else settings["vocab_size"]
        require(
            size <= len(subject.ids),
            f"task.vocab_size={size}: this model has {len(subject.ids)} ordinary tokens.",
        )
        return build_task(settings | {"vocab_size": size})
    backend = getattr(subject.tokenizer, "backend_tokenizer", None)
    if backend is None:
        raise InputError(f"Text needs a tokenizer.json, and {subject.name} has none.")
    with TemporaryDirectory() as scratch:
        backend.save(file := str(Path(scratch, "tokenizer.json")))
        return build_task(settings | {"tokenizer": file})


def _translated(examples: Examples, ids: Tokens) -> Examples:
    def translate(tokens: Tokens) -> Tokens:
        return np.where(tokens == IGNORE, IGNORE, ids[tokens.clip(min=0)])

    return replace(
        examples,
        inputs=translate(examples.inputs),
        targets=translate(examples.targets),
        lures={kind: translate(tokens) for kind, tokens in examples.lures.items()},
    )
