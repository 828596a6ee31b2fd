"""Does a model see the future, or other rows? Replace some tokens, and see if the rest moves.

The whole model runs, so layers may pass things to each other. Once a mixer's output has been
compared, it is set back to what it was: rounding then cannot build up, and a leak has a name.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from zoology_bench.backbone import Backbone
from zoology_bench.checks.watching import Mix, layer_name, watched_pass
from zoology_bench.errors import InputError
from zoology_bench.ops.indexing import take

NUDGE = 1e-3
LEVELS = (0.01, 0.99)  # of random numbers: a gate that chance opens is open at one of them
GOLDEN = 0.618034  # its multiples spread evenly over the unit interval
COARSEST = torch.finfo(torch.bfloat16).eps  # more rounding than this excuses nothing
# Each kind of draw, from a number between 0 and 1.
DRAWS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(("rand", "rand_like", "uniform", "exponential"), torch.clone),
    **dict.fromkeys(("randn", "randn_like", "normal"), lambda level: 6 * level - 3),
    "bernoulli": torch.round,
}


class Probe(NamedTuple):
    """Rows of tokens; the same with others wherever `kept` is false; and the scored positions."""

    tokens: Tensor
    changed: Tensor
    kept: Tensor
    at: Tensor | None
    seed: int  # each probe meets other random numbers


def make_probe(tokens: Tensor, kept: Tensor, at: Tensor | None = None) -> Probe:
    """Replacements are tokens of these very rows, and each differs from the one it replaces."""
    known, places = tokens.unique(return_inverse=True)
    shift = torch.randint_like(tokens, 1, max(2, len(known)))
    changed = tokens.where(kept, known[(places + shift) % len(known)])
    return Probe(tokens, changed, kept, at, int(torch.randint(2**31, ())))


def require_no_leak(
    model: Backbone, tokens: Tensor, future: Probe | None, tolerance: float, when: str = ""
) -> None:
    """`tolerance` is a share of a mixer's largest output. A causal model has a `future` probe."""
    first_row = torch.tensor([[True], [False]], device=tokens.device).expand_as(tokens[:2])
    where = f"at length {tokens.shape[1]} in {'train' if model.training else 'eval'} mode{when}"
    if layer := _leaking_layer(model, make_probe(tokens[:2], first_row), tolerance):
        raise InputError(f"{layer} mixes the rows of a batch {where}.")
    if future and (layer := _leaking_layer(model, future, tolerance)):
        raise InputError(
            f"{layer} sees the future {where}. If that is meant, put `causal: false` in its YAML."
        )


def _leaking_layer(model: Backbone, probe: Probe, tolerance: float) -> str | None:
    """Honest layers move too, by noise and by rounding. So a second look has to confirm it."""
    if max(Reference(model, probe).movements(probe.changed)) <= tolerance:
        return None
    for level in LEVELS:
        steady = Reference(model, probe, level)
        moved, by_itself = steady.movements(probe.changed), steady.movements(probe.tokens)
        for index, movement in enumerate(moved):
            if movement > max(tolerance, 2 * steady.rounding[index], 2 * by_itself[index]):
                return layer_name(model, index)
    return None


class Reference:
    """Each mixer's output on a probe's own tokens.

    A `level` steadies the noise, which falls differently when tokens go to other experts. It
    also nudges the inputs, so that rounding no longer decides a tie that it decided before.
    """

    def __init__(self, model: Backbone, probe: Probe, level: float | None = None) -> None:
        self.model, self.probe, self.level = model, probe, level
        self.outputs: dict[int, Tensor] = {}
        self.rounding: dict[int, float] = {}  # of the coarsest type that each layer computes in

        def note(index: int, mix: Mix, x: Tensor) -> Tensor:
            self.outputs[index] = self._run(index, mix, x).clone()
            return self.outputs[index]

        watched_pass(model, probe.tokens, probe.at, note, probe.seed)

    def movements(self, tokens: Tensor) -> list[float]:
        """How far each mixer's output moves at the kept positions, as a share of its largest."""
        found = []

        def compare(index: int, mix: Mix, x: Tensor) -> Tensor:
            y, before, kept = self._run(index, mix, x), self.outputs[index], self.probe.kept
            if y.shape[1] != kept.shape[1]:  # the last layers compute the scored positions alone
                kept = take(kept, self.probe.at)
            change = (y.float() - before.float()).abs() * kept[..., None]
            found.append(float((change.max() / before.abs().max()).nan_to_num()))
            return before.where(kept[..., None], y)

        watched_pass(self.model, tokens, self.probe.at, compare, self.probe.seed)
        return found

    def _run(self, index: int, mix: Mix, x: Tensor) -> Tensor:
        if self.level is None:
            return mix(x)
        x = x * (1 + NUDGE * torch.arange(x.shape[-1], device=x.device).sin()).to(x.dtype)
        with SteadyNoise(self.level) as mode:
            y = mix(x)
        self.rounding[index] = min(mode.rounding, COARSEST)
        return y


class SteadyNoise(TorchFunctionMode):
    """Dropout drops nothing, and all rows of a random draw are alike. Notes the coarsest type."""

    def __init__(self, level: float) -> None:
        super().__init__()
        self.level, self.rounding = level, 0.0

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").rstrip("_")
        if ("dropout" in name or name == "rrelu") and args:
            return args[0]
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.is_floating_point():
            self.rounding = max(self.rounding, torch.finfo(result.dtype).eps)
        if name not in DRAWS:
            return result
        columns = torch.arange(result.shape[-1]) if result.ndim > 1 else torch.zeros(())
        return result.copy_(DRAWS[name]((self.level + GOLDEN * columns).frac()))
