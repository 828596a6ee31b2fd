"""Asking a mixer for the size of its state, whatever its library calls the arguments."""

import re

from torch import nn

from zoology_bench.callables import parameters_of
from zoology_bench.errors import FAILURES

# What libraries call the arguments of `state_size`.
BATCH = re.compile(r"\w*batch\w*|bs|bsz|b", re.IGNORECASE)
LENGTH = re.compile(
    r"(max_)?(seq(uence)?_?|context_|ctx_|input_)?len(gth)?|(n|num)_tokens|[lt]", re.IGNORECASE
)
KEYWORDS = ("sequence_length", "seq_len", "length")


def stated_state_size(module: nn.Module, length: int) -> int | None:
    """What its `state_size` says of one row. None if it has none, or none that is understood."""
    if not callable(method := getattr(module, "state_size", None)):
        return None
    parameters = parameters_of(method).values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    one_row = {p.name: 1 for p in named if BATCH.fullmatch(p.name)}
    others = [p for p in named if p.name not in one_row]
    lengths = [p for p in others if LENGTH.fullmatch(p.name)]
    lengths = lengths or [p for p in others if p.default is p.empty]

    def ask(*names: str) -> int | None:
        try:
            return int(method(**one_row, **dict.fromkeys(names, length)))
        except FAILURES:  # it gives no number, or it is a wrapper whose inner layer has none
            return None

    if others:
        return ask(lengths[0].name) if len(lengths) == 1 else None
    if any(p.kind is p.VAR_KEYWORD for p in parameters):  # the name that it heeds is the one
        heeded = {ask(name) for name in KEYWORDS} - {None, ask()}
        return heeded.pop() if heeded else ask()
    return ask() if len(named) == len(parameters) else None
