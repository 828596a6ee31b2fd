"""One pass through one of our models, with what each layer read and wrote."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from zoology_bench.backbone import Backbone, Layer
from zoology_bench.config.build import stack
from zoology_bench.config.nested import Config
from zoology_bench.errors import InputError, one_line
from zoology_bench.inspection.votes import CONTEXT, MEMORY, OWN, Norm, Part
from zoology_bench.mixers import Identity

Pick = Callable[[Tensor], Tensor]  # (batch, length, ...) -> (answers, ...)


@dataclass(frozen=True)
class Voter:
    """A layer, and whose vote it casts. The identity casts none: it rescales the votes so far."""

    name: str
    source: str | None
    layer: Layer

    def offers(self, method: str) -> Any:
        """The mixer's method, unless it was written for another `forward` than the one in use."""
        for kind in type(self.layer.mixer).__mro__:
            if method in vars(kind):
                return partial(self._call, method)
            if "forward" in vars(kind):
                break
        return None

    def _call(self, method: str, *inputs: Tensor) -> Any:
        try:
            return getattr(self.layer.mixer, method)(*inputs)
        except Exception as error:
            raise InputError(f"Layer {self.name}: {method} fails ({one_line(error)}).") from error

    def input(self, stream: Tensor) -> Tensor:
        x = self.layer.norm(stream)
        return x if self.layer.before is None else self.layer.before(x)


def voters(model: Backbone, settings: Config) -> list[Voter]:
    """The model's layers, each with the source that it votes for."""
    found = []
    for number, (layer, (_, slot, _)) in enumerate(zip(model.layers, stack(settings), strict=True)):
        stores = slot == "channel" or layer.positionwise
        rescales = type(layer.mixer) is Identity and layer.before is None
        source = None if rescales else MEMORY if stores else CONTEXT
        found.append(Voter(f"{number + 1} {layer.name}", source, layer))
    return found


@dataclass(frozen=True)
class Trace:
    """What one forward pass went through."""

    streams: list[Tensor]  # the residual stream before each layer, and after the last
    tokens: Tensor  # as the mixers get them
    hidden: Tensor  # what the head reads


def trace(model: Backbone, inputs: Tensor) -> Trace:
    """Runs the model, and keeps the residual stream between its layers."""
    streams, tokens = [], [inputs]
    with ExitStack() as hooks:
        for module in (model.dropout, *model.layers):
            hooks.enter_context(module.register_forward_hook(lambda _, __, y: streams.append(y)))
        for layer in model.layers[:1]:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: tokens.append(x[1])))
        hidden = model.hidden(inputs)
    return Trace(streams, tokens[-1], hidden)


def as_norm(norm: nn.LayerNorm) -> Norm:
    """Its gain, bias and epsilon."""
    return Norm(norm.weight, norm.bias, norm.eps)


def written(model: Backbone, layers: Sequence[Voter], seen: Trace, pick: Pick) -> list[Part]:
    """The parts of the last residual stream."""
    first = seen.streams[0]
    parts = [Part("embedding", OWN, pick(first))]
    if model.positions is not None:
        position = pick(model.positions[: first.shape[1]].expand_as(first))
        parts = [Part("embedding", OWN, pick(first) - position), Part("position", OWN, position)]
    for voter, before, after in zip(layers, seen.streams, seen.streams[1:], strict=False):
        write = pick(after) - pick(before)
        if voter.source is None:
            *shares, bias = as_norm(voter.layer.norm).split(parts, voter.name)
            pairs = zip(parts, shares, strict=True)
            parts = [*(replace(p, vectors=p.vectors + share.vectors) for p, share in pairs), bias]
        elif from_memory := voter.offers("from_memory"):
            stored = pick(from_memory(voter.input(before)))
            parts += [Part(voter.name, CONTEXT, write - stored), Part(voter.name, MEMORY, stored)]
        else:
            parts.append(Part(voter.name, voter.source, write))
    return parts


def can_silence(layers: Sequence[Voter]) -> bool:
    """Not if one mixer writes for both sources: inside it, each may depend on the other."""
    return not any(voter.offers("from_memory") for voter in layers)


@contextmanager
def silenced(layers: Sequence[Voter], source: str) -> Iterator[None]:
    """That source writes nothing, and the layers after it see that."""
    with ExitStack() as hooks:
        for voter in (voter for voter in layers if voter.source == source):
            hooks.enter_context(voter.layer.register_forward_hook(lambda _, x, __: x[0]))
        yield
