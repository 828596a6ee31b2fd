"""The training step, as Lightning sees it."""

from typing import Any

import lightning
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from zoology_bench.backbone import Backbone
from zoology_bench.ops.head import head_loss
from zoology_bench.training.batches import Batch
from zoology_bench.training.optimizer import Optimizer, clip_gradients
from zoology_bench.training.recipe import Recipe


class RecallModule(lightning.LightningModule):
    """Logs nothing and reads no value back, so a step never waits for the device."""

    def __init__(self, model: Backbone, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        self.auxiliary: list[Any] = [
            m.auxiliary_loss for m in model.modules() if hasattr(m, "auxiliary_loss")
        ]

    def training_step(self, batch: Batch) -> Tensor:
        hidden = self.model.hidden(batch.inputs, batch.at).flatten(0, 1)
        loss = head_loss(hidden.to(self.model.head.dtype), self.model.head, batch.targets.flatten())
        return sum((extra() for extra in self.auxiliary), loss)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = Optimizer(self.model, self.recipe)
        schedule = LambdaLR(optimizer, self.recipe.lr_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        if gradient_clip_val:
            clip_gradients(self.model, gradient_clip_val, gradient_clip_algorithm == "value")
