"""What a task must pass before it is used."""

from collections.abc import Callable, Sequence

import numpy as np

from zoology_bench.errors import FAILURES, InputError, one_line, require
from zoology_bench.tasks.base import Stage, StoredTask, Task
from zoology_bench.tasks.examples import IGNORE, Examples
from zoology_bench.tasks.ladder import LOAD

MAX_LENGTH = 2**24


def glance(task: Task, rows: int) -> Examples:
    """A few rows like those that are scored."""
    if isinstance(task, StoredTask):
        return task.split("test", rows)
    return task.sample_held_out(max(rows, task.fewest_held_out), np.random.default_rng(0))


def check_task(task: Task) -> int:
    """Tests a small sample against the contract. Returns the length of the training rows."""
    require(task.seq_len <= MAX_LENGTH, f"task.seq_len is at most {MAX_LENGTH:,}.")
    require(
        task.loss in ("answers", "next_token"),
        f"task: loss={task.loss} is not answers or next_token.",
    )
    require(
        task.criterion in ("recall", "loss", "capacity"),
        f"task: criterion={task.criterion} is not recall, loss or capacity.",
    )
    n = max(2, min(64, 2**16 // task.seq_len), task.fewest_held_out)
    _check_sampler(task, task.sample_held_out, n)
    length = _check_sampler(task, task.sample, n).inputs.shape[1]
    require(
        task.criterion != "capacity" or LOAD in glance(task, n).slices,
        f"task: criterion=capacity needs a slice `{LOAD}`, with each answer's number of pairs.",
    )
    return length


def check_stages(task: Task, stages: Sequence[Stage]) -> None:
    """Each stage's rows must be such as the task's own model can take."""
    for stage in (stage for stage in stages if stage.task is not task):
        try:
            rows = _check_sampler(task, stage.task.sample, max(2, min(64, 2**12 // task.seq_len)))
        except InputError as error:
            raise InputError(f"In the stage '{stage.name}': {error}") from error
        if stage.tokens is not None:
            rows = rows if task.input_layer else rows.with_next_tokens()
            tokens = set(np.ravel(stage.tokens).tolist())
            require(
                {*np.unique(rows.targets).tolist()} <= {IGNORE, *tokens}
                and all(0 <= token < task.vocab_size for token in tokens)
                and not stage.scored,
                f"task: the `tokens` of the stage '{stage.name}' must be ids of the vocabulary, "
                "and include all that its rows use. A stage that has them cannot be `scored`.",
            )


def _check_sampler(task: Task, sample: Callable[..., Examples], n: int) -> Examples:
    try:
        examples, again = (sample(n, np.random.default_rng(0)) for _ in range(2))
    except FAILURES as error:
        raise InputError(f"task: sampling fails with {one_line(error)}") from error
    require(isinstance(examples, Examples), "task: `sample` must return an Examples.")
    for name in ("inputs", "targets"):
        array = getattr(examples, name)
        is_integer = isinstance(array, np.ndarray) and array.dtype.kind in "iu"
        require(is_integer, f"task: {name} must be a numpy array of integers.")
    length = min(examples.inputs.shape[-1], task.seq_len)
    for name, array in examples.arrays().items():
        shape = (n,) if name == "weights" else (n, length)
        require(array.shape == shape, f"task: {name} has shape {array.shape} in place of {shape}.")
        require(
            np.array_equal(array, again.arrays()[name]),
            f"task: {name} differ between two samples of one seed. Use only the `rng` passed in.",
        )
    scores = isinstance(task, StoredTask) or bool((examples.targets != IGNORE).any())
    require(scores, f"task: none of {n} rows has an answer to score.")
    ids = {"targets": examples.targets[examples.targets != IGNORE]}
    ids |= {} if task.input_layer else {"inputs": examples.inputs}
    for name, tokens in ids.items():
        for token in tokens[(tokens < 0) | (tokens >= task.vocab_size)]:
            raise InputError(f"task: {name} has {token}, outside vocab_size={task.vocab_size}.")
    return examples
