"""The optimiser, with each parameter in the group that its mixer asks for."""

from collections import defaultdict
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from zoology_bench.callables import parameters_of
from zoology_bench.errors import unknown
from zoology_bench.training.recipe import Recipe

SETTINGS = ("lr", "lr_scale", "weight_decay", "sparse")


def parameter_groups(model: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """Matrices decay and vectors do not, unless a mixer asks for something else."""
    asked = _asked_for(model)
    groups = defaultdict(list)
    for weight in model.parameters():
        own = asked[weight]
        lr = own.get("lr", recipe.rate) * own.get("lr_scale", 1.0)
        decay = recipe.weight_decay if weight.ndim > 1 or recipe.decay_all else 0.0
        groups[lr, own.get("weight_decay", decay), own.get("sparse", False)].append(weight)
    return [
        {"params": weights, "lr": lr, "weight_decay": decay, "sparse": sparse}
        for (lr, decay, sparse), weights in groups.items()
    ]


def _asked_for(model: nn.Module) -> dict[nn.Parameter, dict[str, Any]]:
    """By the marks that other libraries put on a weight, and by `optimizer_settings()`."""
    asked = {}
    for weight in model.parameters():
        marks = getattr(weight, "_optim", {})  # S4, H3 and Hyena
        asked[weight] = {key: value for key, value in marks.items() if value is not None}
        if getattr(weight, "_no_weight_decay", False):  # Mamba and flash-linear-attention
            asked[weight]["weight_decay"] = 0.0
    for module in model.modules():
        weights = dict(module.named_parameters(remove_duplicate=False))
        for name, settings in getattr(module, "optimizer_settings", dict)().items():
            if name not in weights:
                raise unknown("parameter in optimizer_settings():", name, weights)
            asked[weights[name]] |= settings
    if others := {key for settings in asked.values() for key in settings} - {*SETTINGS}:
        raise unknown("optimiser setting", min(others), SETTINGS)
    return asked


def make_optimizer(
    model: nn.Module,
    recipe: Recipe,
    *,
    sparse_gradients: bool = True,
    scaled_gradients: bool = False,
) -> Optimizer:
    """`train.optimizer`; and beside it SparseAdam, if some mixer has a `sparse` table."""
    arguments = dict(recipe.optimizer)
    kind, betas = resolve_name(arguments.pop("_target_")), (0.9, recipe.beta2)
    if "betas" in parameters_of(kind):
        arguments.setdefault("betas", betas)
    if scaled_gradients and arguments.get("fused"):
        arguments["fused"] = False  # it would unscale them itself, after they have been clipped
    if kind is torch.optim.AdamW and not (arguments.get("foreach") or scaled_gradients):
        arguments.setdefault("fused", not any(w.is_complex() for w in model.parameters()))
    groups = parameter_groups(model, recipe)
    dense: Optimizer = kind([g for g in groups if not g["sparse"]], lr=recipe.rate, **arguments)
    if not (tables := [group for group in groups if group["sparse"]]):
        return dense
    for table in (table for group in tables for table in group["params"]):
        table.sparse_grad = sparse_gradients  # mixers stay dense for others, and for DDP
    return DenseAndSparse(dense, torch.optim.SparseAdam(tables, betas=betas))


class DenseAndSparse(Optimizer):
    """Two optimisers as one. In a `sparse` group only the rows that were read move."""

    def __init__(self, dense: Optimizer, sparse: Optimizer) -> None:
        super().__init__([*dense.param_groups, *sparse.param_groups], {})
        self.parts = dense, sparse

    def _groups(self) -> list[list[dict[str, Any]]]:
        return [[g for g in self.param_groups if g["sparse"] == kind] for kind in (False, True)]

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for weight in (weight for group in self._groups()[1] for weight in group["params"]):
            if weight.grad is not None and not weight.grad.is_sparse:
                weight.grad = weight.grad.to_sparse(1)
        for part, groups in zip(self.parts, self._groups(), strict=True):
            # Ours are what is scheduled, saved and loaded.
            part.param_groups, part.state = groups, self.state
            part.step()
        return loss


def clip_gradients(model: nn.Module, limit: float, by_value: bool) -> None:
    """As torch does it, but sparse gradients count too."""
    gradients = []
    for weight in model.parameters():
        if weight.grad is not None:
            weight.grad = weight.grad.coalesce() if weight.grad.is_sparse else weight.grad
            gradients.append(weight.grad.values() if weight.grad.is_sparse else weight.grad)
    shrink = (limit / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1)
    for gradient in gradients:
        if by_value:
            gradient.clamp_(-limit, limit)
        else:
            gradient.mul_(shrink)
