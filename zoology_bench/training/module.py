"""The training step, as Lightning sees it."""

from collections.abc import Callable
from typing import Any

import lightning
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from zoology_bench.backbone import Backbone
from zoology_bench.ops.backend import current_backend
from zoology_bench.training.batches import Batch
from zoology_bench.training.loss import batch_loss, compiled_loss
from zoology_bench.training.optimizer import Optimizer, clip_gradients
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.resume import Progress


class RecallModule(lightning.LightningModule):
    """Logs nothing and reads no value back, so a step never waits for the device."""

    def __init__(self, model: Backbone, recipe: Recipe, progress: Progress | None = None) -> None:
        super().__init__()
        self.model, self.recipe, self.progress = model, recipe, progress
        self.start = progress["step"] if progress else 0
        self.loss: Callable[[Backbone, Batch], Tensor] = batch_loss
        self.auxiliary: list[Any] = [
            m.auxiliary_loss for m in model.modules() if hasattr(m, "auxiliary_loss")
        ]

    @property
    def step(self) -> int:
        return self.start + self.global_step

    def on_train_start(self) -> None:
        if current_backend() == "compiled":
            # Replaying a CUDA graph overwrites its gradients, so they could not accumulate.
            graphs = self.device.type == "cuda" and self.trainer.accumulate_grad_batches == 1
            self.loss = compiled_loss(mode="reduce-overhead" if graphs else None)

    def training_step(self, batch: Batch) -> Tensor:
        ranks, whole = self.trainer.world_size, batch
        if ranks > 1:  # a rank that is left without rows takes one, which counts for nothing
            batch = whole.rows(slice(min(self.global_rank, len(whole.inputs) - 1), None, ranks))
        loss = self.loss(self.model, batch)
        if ranks > 1:  # so that the mean over ranks is the mean over answers
            own, total = ((part.targets >= 0).sum() for part in (batch, whole))
            loss = loss * (self.global_rank < len(whole.inputs)) * ranks * own / total.clamp(min=1)
        return sum((extra() for extra in self.auxiliary), loss)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = Optimizer(
            self.model, self.recipe, sparse_gradients=self.trainer.world_size == 1
        )
        if self.progress:  # only now does the model have its precision and its device
            self.model.load_state_dict(self.progress["weights"])
            for name, buffer in self.progress["buffers"].items():
                owner, _, attribute = name.rpartition(".")
                setattr(self.model.get_submodule(owner), attribute, buffer.to(self.device))
            optimizer.load_state_dict(self.progress["optimizer"])
        schedule = LambdaLR(optimizer, lambda step: self.recipe.lr_factor(self.start + step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        if gradient_clip_val:
            clip_gradients(self.model, gradient_clip_val, gradient_clip_algorithm == "value")
