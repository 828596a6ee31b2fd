"""What attention heads do, from their weights (batch, heads, picks, keys) at the positions `at`.

A null slot is one more key, before the first token's. A measure that a query lacks is NaN.
"""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from zoology_bench.inspection.findings import Map, Row

MASS = 0.9
REGIMES = ("one pattern", "a cluster", "everything")
PICKS = 256  # queries of a long row, besides those of its answers
MAP_QUERIES, MAP_KEYS, MAPS = 128, 256, 8
Measures = dict[str, Tensor]


def fewest(sizes: Tensor) -> Tensor:
    """How many of the largest make up MASS of the total (arXiv 2008.02217)."""
    running = sizes.sort(descending=True).values.cumsum(-1)
    return (running < (MASS - 1e-6) * running[..., -1:]).sum(-1) + (running[..., -1] > 0)


def measure(weights: Tensor, keys: Tensor | None, tokens: Tensor, at: Tensor) -> Measures:
    """Each is (batch, heads, picks). `keys` are (batch, keys, heads, dim)."""
    null = weights.shape[-1] - tokens.shape[1]
    p = F.normalize(weights.abs().float(), 1, -1)  # some separations give signed weights
    place = at[:, None, :]
    visible, k = place + 1 + null, fewest(p)
    # The tokens that follow an earlier occurrence of the query's own.
    follows = tokens[:, None, :-1] == tokens.gather(1, at)[..., None]
    follows &= torch.arange(tokens.shape[1] - 1, device=at.device) < at[..., None]
    induction = (p[..., null + 1 :] * follows[:, None]).sum(-1)
    before = (place + null - 1).clamp(min=0).expand_as(k)[..., None]
    measures = {
        "entropy": torch.special.entr(p).sum(-1) / visible.log(),
        "regime": ((k > 1) * (1 + (2 * k > visible))).float(),
        "first token": p[..., null],
        "null slot": p[..., 0] if null else torch.full_like(induction, math.nan),
        "previous token": p.gather(-1, before)[..., 0],
        "induction": induction.where(follows.any(-1)[:, None], math.nan),
        "separation": induction * math.nan if keys is None else _separation(p, keys, visible),
    }
    # The first token has nothing to choose from.
    return {name: x.where((place > 0) & (k > 0), math.nan) for name, x in measures.items()}


def _separation(p: Tensor, keys: Tensor, visible: Tensor) -> Tensor:
    """1 - the cosine between the key with most weight and the nearest other visible key."""
    keys = F.normalize(keys.float(), dim=-1).transpose(1, 2)
    top, places = p.argmax(-1, keepdim=True), torch.arange(p.shape[-1], device=p.device)
    cosines = keys.take_along_dim(top, 2) @ keys.mT
    return 1 - cosines.where((places != top) & (places < visible[..., None]), -1).amax(-1)


def summarise(layer: str, everywhere: Measures, answers: Measures) -> list[Row]:
    """A row per head, from measures of the shape (queries, heads)."""
    rows = []
    for head, regimes in enumerate(answers["regime"].T):
        shares = (regimes[~regimes.isnan(), None] == torch.arange(3)).float().mean(0)
        regime = None if shares.isnan().any() else REGIMES[int(shares.argmax())]
        row: Row = {"layer": layer, "head": head + 1, "regime": regime}
        row["in regime"] = float(shares.max())
        for measures, names in (
            (answers, ("entropy", "separation", "induction")),
            (everywhere, ("previous token", "first token", "null slot")),
        ):
            row |= {name: float(measures[name][:, head].nanmean()) for name in names}
        rows.append(row | {"entropy anywhere": float(everywhere["entropy"][:, head].nanmean())})
    return rows


def likeness(x: Tensor, real: Tensor) -> Tensor:
    """(batch,): the mean cosine between two different positions, of those marked `real`."""
    units, n = F.normalize(x.float(), dim=-1) * real[..., None], real.sum(1)
    pairs = units.sum(1).square().sum(-1) - units.square().sum((1, 2))
    return (pairs / (n * (n - 1))).where(n > 1, math.nan)


def map_queries(position: int) -> Tensor:
    """The positions that an attention map shows: the last few, up to `position`."""
    return torch.arange(max(0, position + 1 - MAP_QUERIES), position + 1)


def maps(weights: Mapping[str, Tensor], heads: Sequence[Row], words: Sequence[str]) -> list[Map]:
    """From each layer's weights (heads, queries, keys) for the last queries of `words`."""
    drawn = []
    for row in notable(heads):
        grid = weights[row["layer"]][row["head"] - 1]
        labels = list(words) if len(words) <= 64 else [*map(str, range(1, len(words) + 1))]
        keys = ["null"] * (grid.shape[1] - len(words)) + labels
        step = math.ceil(len(keys) / MAP_KEYS)
        pooled = F.max_pool1d(grid.abs()[None], step, ceil_mode=True)[0].double().round(decimals=3)
        title = f"{row['layer']}, head {row['head']}"
        drawn.append(Map(title, pooled.tolist(), labels[-len(grid) :], keys[::step]))
    return drawn


def notable(heads: Sequence[Row]) -> list[Row]:
    """All heads if they are few. Otherwise the highest on each score, in turn."""
    signs = {"induction": 1, "previous token": 1, "first token": 1, "entropy": -1}
    scores = torch.tensor([[sign * row[name] for name, sign in signs.items()] for row in heads])
    ranked = scores.nan_to_num(-2).argsort(dim=0, descending=True, stable=True).flatten().tolist()
    return [heads[index] for index in sorted([*dict.fromkeys(ranked)][:MAPS])]
