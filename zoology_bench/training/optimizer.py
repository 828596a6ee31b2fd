"""AdamW, with each parameter in the group that its mixer asks for."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from zoology_bench.errors import unknown
from zoology_bench.training.recipe import Recipe

SETTINGS = ("lr", "lr_scale", "weight_decay")


def parameter_groups(model: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """Matrices decay and vectors do not, unless a module's `optimizer_settings()` differs."""
    asked = {}
    for module in model.modules():
        for name, settings in getattr(module, "optimizer_settings", dict)().items():
            for key in settings.keys() - SETTINGS:
                raise unknown("optimiser setting", key, SETTINGS)
            asked[module.get_parameter(name)] = settings
    groups = defaultdict(list)
    for weight in model.parameters():
        own = asked.get(weight, {})
        lr = own.get("lr", recipe.lr) * own.get("lr_scale", 1.0)
        decay = recipe.weight_decay if weight.ndim > 1 or recipe.decay_all else 0.0
        groups[lr, own.get("weight_decay", decay)].append(weight)
    return [{"params": ws, "lr": lr, "weight_decay": decay} for (lr, decay), ws in groups.items()]


def make_optimizer(model: nn.Module, recipe: Recipe, *, fused: bool) -> torch.optim.Optimizer:
    fused &= not any(weight.is_complex() for weight in model.parameters())
    return torch.optim.AdamW(
        parameter_groups(model, recipe), betas=(0.9, recipe.beta2), fused=fused
    )
