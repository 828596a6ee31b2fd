"""The training step, as Lightning sees it."""

import lightning
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from zoology_bench.backbone import Backbone
from zoology_bench.ops.head import head_loss
from zoology_bench.training.batches import Batch
from zoology_bench.training.optimizer import make_optimizer
from zoology_bench.training.recipe import Recipe


class RecallModule(lightning.LightningModule):
    """Logs nothing and reads no value back, so a step never waits for the device."""

    def __init__(self, model: Backbone, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        self.auxiliary = [m.auxiliary_loss for m in model.modules() if hasattr(m, "auxiliary_loss")]

    def training_step(self, batch: Batch) -> Tensor:
        hidden = self.model.hidden(batch.inputs, batch.at).flatten(0, 1)
        loss = head_loss(hidden, self.model.head, batch.targets.flatten())
        return sum((extra() for extra in self.auxiliary), loss)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # Under mixed precision Lightning refuses to clip the gradients of a fused optimiser.
        clips_mixed = self.trainer.gradient_clip_val and "mixed" in self.trainer.precision
        optimizer = make_optimizer(self.model, self.recipe, fused=not clips_mixed)
        schedule = LambdaLR(optimizer, self.recipe.lr_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
