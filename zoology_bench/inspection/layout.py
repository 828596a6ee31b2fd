"""Where a transformers model writes to its residual stream. The logits decide if that is right."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import InputError
from zoology_bench.inspection.votes import BIAS, CONTEXT, MEMORY, Norm, Part, Votes

WRITERS = {
    **dict.fromkeys(["attn", "attention", "self_attn", "self_attention", "mixer"], CONTEXT),
    **dict.fromkeys(["mlp", "feed_forward"], MEMORY),
}
FINAL_NORMS = ("ln_f", "final_layer_norm", "final_layernorm", "norm", "norm_f")


@dataclass(frozen=True)
class Writer:
    """A module that adds its output to the residual stream."""

    name: str
    source: str
    block: int
    module: nn.Module


@dataclass(frozen=True)
class Layout:
    """Where a pretrained model's blocks, final norm and head are."""

    blocks: list[nn.Module]
    writers: list[Writer]
    norm: Norm
    head: nn.Linear

    def votes(self, parts: list[Part]) -> Votes:
        """A bias in the head is its weight on one more feature, which is always 1."""
        parts, weight = self.norm.split(parts), self.head.weight
        if self.head.bias is None:
            return Votes(parts, weight)
        wider = [Part(part.name, part.source, F.pad(part.vectors, (0, 1))) for part in parts]
        one = F.pad(torch.zeros_like(parts[0].vectors), (0, 1), value=1.0)
        weight = torch.cat([weight, self.head.bias[:, None]], 1)
        return Votes([*wider, Part("head", BIAS, one)], weight)

    @contextmanager
    def silenced(self, source: str) -> Iterator[None]:
        def silence(_: nn.Module, __: Any, output: Any) -> Any:
            zeros = torch.zeros_like(first(output))
            return (zeros, *output[1:]) if isinstance(output, tuple) else zeros

        with ExitStack() as hooks:
            for writer in (writer for writer in self.writers if writer.source == source):
                hooks.enter_context(writer.module.register_forward_hook(silence))
            yield


def first(output: Any) -> Tensor:
    """A module's output, without whatever it returns beside it."""
    return output[0] if isinstance(output, tuple | list) else output


def refusal(model: Any, why: str) -> InputError:
    """The error for a model whose logits are no plain sum of votes."""
    return InputError(f"{type(model).__name__} cannot be split into votes exactly: {why}.")


def find_layout(model: Any) -> Layout:
    """Finds the parts of a transformers model, or refuses it."""
    body, head = model.get_decoder(), model.get_output_embeddings()
    children = dict(body.named_children())
    blocks: Any = max(
        (c for c in children.values() if isinstance(c, nn.ModuleList)), key=len, default=[]
    )
    writers = [
        Writer(f"{index + 1} {name}", _source(name, module), index, module)
        for index, block in enumerate(blocks)
        for name, module in block.named_children()
        if name in WRITERS
    ]
    norm: Any = next((children[name] for name in FINAL_NORMS if name in children), None)
    eps = getattr(norm, "eps", getattr(norm, "variance_epsilon", None))
    if not writers or eps is None or not isinstance(head, nn.Linear):
        raise refusal(model, "it is not a stack of residual blocks, a norm and a linear head")
    ones = torch.ones_like(head.weight[0])
    gain, bias = getattr(norm, "weight", None), getattr(norm, "bias", None)
    gain, bias = ones if gain is None else gain, 0 * ones if bias is None else bias
    return Layout([*blocks], writers, Norm(gain, bias, eps, isinstance(norm, nn.LayerNorm)), head)


def _source(name: str, module: nn.Module) -> str:
    """Some hybrids call every layer a mixer, their MLPs too."""
    return MEMORY if type(module).__name__.lower().endswith(("mlp", "moe")) else WRITERS[name]
