"""Asking a mixer for the size of its state, whatever its library calls the arguments."""

import inspect
import re

from torch import nn

from zoology_bench.errors import FAILURES

# What libraries call the arguments of `state_size`.
BATCH = re.compile(r"batch(_size)?|bs|bsz|b", re.IGNORECASE)
LENGTH = re.compile(r"\w*len(gth)?|(n|num)_tokens|[lt]", re.IGNORECASE)


def stated_state_size(module: nn.Module, length: int) -> int | None:
    """What its `state_size` says of one row. None if it has none, or none that is understood."""
    if not callable(method := getattr(module, "state_size", None)):
        return None
    parameters = inspect.signature(method).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    arguments = {p.name: 1 for p in named if BATCH.fullmatch(p.name)}
    others = [p for p in named if p.name not in arguments]
    lengths = [p for p in others if LENGTH.fullmatch(p.name)]
    lengths = lengths or [p for p in others if p.default is p.empty]
    if others and len(lengths) != 1:
        return None
    if lengths:
        arguments[lengths[0].name] = length
    elif any(p.kind is p.VAR_KEYWORD for p in parameters):
        arguments["sequence_length"] = length  # zoology's wrappers pass it on
    try:
        size = method(**arguments) if arguments or not parameters else method(length)
    except FAILURES:  # such as a wrapper whose inner layer has none
        return None
    return None if size is None else int(size)
