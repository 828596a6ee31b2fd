"""Which rows of an MLP or a memory layer fire. A row's size is the length of what it writes."""

from collections.abc import Callable

import torch
from torch import Tensor

from zoology_bench.inspection.findings import Row
from zoology_bench.inspection.heads import fewest
from zoology_bench.mixers.mlp import StoredRows

Read = Callable[[Tensor], StoredRows]
BLOCK, MAX_WORK = 2**21, 2**28  # numbers written by rows: at a time, and in all
TOP_ROWS, TOP_TOKENS = 5, 3


def usage(read: Read, inputs: Tensor) -> Row:
    """On `inputs` (tokens, width) or, for a large layer, on a seeded choice of them."""
    _, writes, count = read(inputs[:1])
    order = torch.randperm(len(inputs), generator=torch.Generator().manual_seed(0))
    inputs = inputs[order[: max(1, MAX_WORK // writes.numel())]]
    ever_read, ever_fired = torch.zeros(2, count, dtype=torch.bool, device=inputs.device)
    firing = 0
    for block in inputs.split(max(1, BLOCK // writes.numel())):
        rows, writes, _ = read(block)
        sizes, ranking = writes.norm(dim=-1).sort(descending=True)
        rows, needed = rows.gather(1, ranking), fewest(sizes)
        ever_read[rows[sizes > 0]] = True
        ever_fired[rows[torch.arange(rows.shape[1], device=rows.device) < needed[:, None]]] = True
        firing += int(needed.sum())
    return {
        "rows": count,
        "fire per token": firing / len(inputs),
        "ever fire": int(ever_fired.sum()),
        "ever read": int(ever_read.sum()),
        "tokens": len(inputs),
    }


def strongest(
    read: Read, x: Tensor, votes: Callable[[Tensor], Tensor] | None, spell: Callable[[int], str]
) -> list[Row]:
    """The largest rows on one input (width,). `votes` takes what they write to the vocabulary."""
    (rows,), (writes,), _ = read(x[None])
    sizes, found = writes.norm(dim=-1), []
    for index in sizes.topk(min(TOP_ROWS, int((sizes > 0).sum()))).indices:
        row: Row = {"row": int(rows[index]), "share": float(sizes[index] / sizes.sum())}
        if votes:
            cast = votes(writes[index])
            top, tokens = (part.tolist() for part in cast.topk(min(TOP_TOKENS, len(cast))))
            row["votes for"] = ", ".join(
                map("{} ({:+.2f})".format, map(spell, tokens), top, strict=True)
            )
        found.append(row)
    return found
