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


def stages(model: Backbone, settings: Config) -> list[Voter]:
    found = []
    for number, (layer, (_, slot, _)) in enumerate(zip(model.layers, stack(settings), strict=True)):
        stores = slot == "channel" or layer.positionwise
        rescales = type(layer.mixer) is Identity and layer.before is None
        source = None if rescales else MEMORY if stores else CONTEXT
        found.append(Voter(f"{number + 1} {layer.name}", source, layer))
    return found


@dataclass(frozen=True)
class Trace:
    streams: list[Tensor]  # the residual stream before each layer, and after the last
    tokens: Tensor  # as the mixers get them
    hidden: Tensor  # what the head reads


def trace(model: Backbone, inputs: Tensor) -> Trace:
    streams, tokens = [], [inputs]
    with ExitStack() as hooks:
        for module in (model.dropout, *model.layers):
            hooks.enter_context(module.register_forward_hook(lambda _, __, y: streams.append(y)))
        for layer in model.layers[:1]:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: tokens.append(x[1])))
        hidden = model.hidden(inputs)
    return Trace(streams, tokens[-1], hidden)


def as_norm(norm: nn.LayerNorm) -> Norm:
    return Norm(norm.weight, norm.bias, norm.eps)


def written(model: Backbone, layers: Sequence[Voter], seen: Trace, pick: Pick) -> list[Part]:
    """The parts of the last residual stream."""
    first = seen.streams[0]
    parts = [Part("embedding", OWN, pick(first))]
    if model.positions is not None:
        position = pick(model.positions[: first.shape[1]].expand_as(first))
        parts = [Part("embedding", OWN, pick(first) - position), Part("position", OWN, position)]
    for stage, before, after in zip(layers, seen.streams, seen.streams[1:], strict=False):
        write = pick(after) - pick(before)
        if stage.source is None:
            *shares, bias = as_norm(stage.layer.norm).split(parts, stage.name)
            pairs = zip(parts, shares, strict=True)
            parts = [*(replace(p, vectors=p.vectors + share.vectors) for p, share in pairs), bias]
        elif from_memory := stage.offers("from_memory"):
            stored = pick(from_memory(stage.input(before)))
            parts += [Part(stage.name, CONTEXT, write - stored), Part(stage.name, MEMORY, stored)]
        else:
            parts.append(Part(stage.name, stage.source, write))
    return parts


def can_silence(layers: Sequence[Voter]) -> bool:
    """Not if one mixer writes for both sources: inside it, each may depend on the other."""
    return not any(stage.offers("from_memory") for stage in layers)


@contextmanager
def silenced(layers: Sequence[Voter], source: str) -> Iterator[None]:
    """That source writes nothing, and the layers after it see that."""
    with ExitStack() as hooks:
        for stage in (stage for stage in layers if stage.source == source):
            hooks.enter_context(stage.layer.register_forward_hook(lambda _, x, __: x[0]))
        yield
