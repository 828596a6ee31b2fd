"""The training step, as Lightning sees it."""

from collections.abc import Callable
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from zoology_bench.backbone import Backbone
from zoology_bench.ops.backend import current_backend
from zoology_bench.training.batches import Batch
from zoology_bench.training.curriculum import Curriculum, Lesson
from zoology_bench.training.lengths import usable_length
from zoology_bench.training.loss import batch_loss, compiled_loss
from zoology_bench.training.optimizer import Optimizer, clip_gradients
from zoology_bench.training.resume import Progress


class RecallModule(lightning.LightningModule):
    """Logs nothing and reads no value back, so a step never waits for the device."""

    def __init__(
        self, model: Backbone, curriculum: Curriculum, progress: Progress | None = None
    ) -> None:
        super().__init__()
        self.model, self.curriculum, self.progress = model, curriculum, progress
        self.recipe = curriculum.recipe
        self.marks: list[Tensor] = []  # answers right and asked, in each batch since the review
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

    def on_before_batch_transfer(self, index: int, dataloader_idx: int) -> Lesson:
        """The loader only counts: Lightning reads ahead, and a batch depends on the step before."""
        lesson = self.curriculum.lesson(index)
        if lesson.real:
            return lesson
        length = lesson.batch.inputs.shape[1]
        usable = usable_length(self.model, length, self.curriculum.task.seq_len)
        return lesson if usable == length else lesson.padded(usable, self.recipe.batch_rows(usable))

    def training_step(self, lesson: Lesson) -> Tensor:
        ranks, whole = self.trainer.world_size, lesson.batch
        # A rank that is left without rows takes one, which counts for nothing.
        counts = self.global_rank < len(whole.inputs)
        rows = slice(min(self.global_rank, len(whole.inputs) - 1), None, ranks)
        batch = whole.rows(rows) if ranks > 1 else whole
        if lesson.real:
            loss = self.loss(self.model, batch)
        elif lesson.graded is None:
            loss = batch_loss(self.model, batch, lesson.tokens)
        else:
            asked = lesson.graded[rows].flatten()
            loss = batch_loss(self.model, batch, lesson.tokens, right := torch.empty_like(asked))
            self.marks.append(counts * torch.stack([(right & asked).sum(), asked.sum()]))
        if ranks > 1:  # so that the mean over ranks is the mean over answers
            own, total = ((part.targets >= 0).sum() for part in (batch, whole))
            loss = loss * counts * ranks * own / total.clamp(min=1)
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
        schedule = LambdaLR(optimizer, lambda step: self.curriculum.lr_factor(self.start + step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        if gradient_clip_val:
            clip_gradients(self.model, gradient_clip_val, gradient_clip_algorithm == "value")
