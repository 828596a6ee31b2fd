"""Training and validation, as Lightning sees them."""

import logging
import time
from collections.abc import Callable
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from zoology_bench.backbone import Backbone
from zoology_bench.ops.backend import current_backend
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.tasks.streams import stream
from zoology_bench.training.batches import Batch
from zoology_bench.training.capacity import capacity
from zoology_bench.training.curriculum import NEARLY_SOLVED, Curriculum, Lesson
from zoology_bench.training.lengths import usable_length
from zoology_bench.training.loss import batch_loss, compiled_loss
from zoology_bench.training.mixer_state import load_mixer_state, mixer_state
from zoology_bench.training.optimizer import clip_gradients, make_optimizer
from zoology_bench.training.outcome import Point
from zoology_bench.training.resume import PROGRESS, Progress, random_state, set_random_state
from zoology_bench.training.scoring import Score, score

log = logging.getLogger(__name__)


class RecallModule(lightning.LightningModule):
    """A step logs nothing and reads no value back, so it never waits for the device.

    The loaders only count: Lightning reads ahead, and a batch depends on the step before it.
    """

    def __init__(
        self,
        model: Backbone,
        curriculum: Curriculum,
        on_point: Callable[[Point], None],
        between_steps: Callable[[], None],
    ) -> None:
        super().__init__()
        self.model, self.curriculum, self.recipe = model, curriculum, curriculum.recipe
        # As plain functions, which a callback that copies the module does not try to copy.
        self.on_point = lambda point: on_point(point)
        self.between_steps = lambda: between_steps()
        self.valid = curriculum.task.draw("valid", self.recipe.valid_examples)
        self.loss: Callable[[Backbone, Batch], Tensor] = batch_loss
        self.auxiliary: list[Any] = [
            m.auxiliary_loss for m in model.modules() if hasattr(m, "auxiliary_loss")
        ]
        self.lessons: list[Lesson] = []  # the batches that the step has yet to accumulate
        self.answers = 1  # in all the step's batches, on all ranks
        self.curve: list[Point] = []
        self.losses: list[Tensor] = []  # of each batch since the last validation
        self.marks: list[Tensor] = []  # answers right and asked, in each batch since the review
        self.started = time.perf_counter()
        self.resumed: Progress | None = None  # from the checkpoint, until training starts
        self.ended = False

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if self.resumed:  # Lightning loaded them before the model had its precision
            self.model.load_state_dict(self.resumed["weights"])
            for name, buffer in self.resumed["buffers"].items():
                owner, _, attribute = name.rpartition(".")
                setattr(self.model.get_submodule(owner), attribute, buffer.to(self.device))
        optimizer = make_optimizer(
            self.model,
            self.recipe,
            sparse_gradients=self.trainer.world_size == 1,
            scaled_gradients=getattr(self.trainer.precision_plugin, "scaler", None) is not None,
        )
        schedule = LambdaLR(optimizer, self.curriculum.lr_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        if gradient_clip_val:
            clip_gradients(self.model, gradient_clip_val, gradient_clip_algorithm == "value")

    def on_train_start(self) -> None:
        rank = self.global_rank
        if self.resumed:
            log.info("Resuming after step %s.", self.global_step)
            self._restore(self.resumed)
            self.resumed = None
        elif rank:  # the same weights, but its own dropout
            torch.manual_seed(int(stream("rank", rank, self.curriculum.seed).integers(2**62)))
        if current_backend() == "compiled":
            # Replaying a CUDA graph overwrites its gradients, so they could not accumulate.
            graphs = self.device.type == "cuda" and self.trainer.accumulate_grad_batches == 1
            self.loss = compiled_loss(mode="reduce-overhead" if graphs else None)

    def on_before_batch_transfer(self, index: int, dataloader_idx: int) -> Lesson | int:
        if not self.trainer.training:
            return index
        if not self.lessons:
            self._begin_step()
        return self.lessons.pop(0)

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
        if (parts := ranks * self.trainer.accumulate_grad_batches) > 1:
            # Lightning takes the mean over the parts of a step. This makes it one over answers.
            loss = loss * ((batch.targets >= 0).sum() * (counts * parts / self.answers))
        return sum((extra() for extra in self.auxiliary), loss)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.losses.append(outputs["loss"])

    def validation_step(self, index: int) -> None:
        """Scores all the validation data. Ends a run that is solved or has diverged."""
        if not self.losses:  # no step since the last time
            return
        scored = score(self.model, self.valid) if self.trainer.is_global_zero else None
        point = self._point(self.trainer.strategy.broadcast(scored))  # type: ignore[arg-type]
        self.losses.clear()
        self.curve.append(point)
        self.log_dict({name: float(value) for name, value in point.row().items()}, batch_size=1)
        self.on_point(point)
        if point.reaches(NEARLY_SOLVED):
            self.curriculum.settle(point.step)
        if point.ends(self.recipe):
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        own = {
            "random": random_state(self.device),
            "mixers": mixer_state(self.model),
            "losses": [loss.cpu() for loss in self.losses],
            "marks": [marks.cpu() for marks in self.marks],
        }
        ranks = [own] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(ranks, own)
        checkpoint[PROGRESS] = Progress(
            seconds=time.perf_counter() - self.started,
            curve=[tuple(point) for point in self.curve],
            ended=self.ended,
            weights=self.model.state_dict(),
            buffers=dict(self.model.named_buffers()),
            curriculum=self.curriculum.state_dict(),
            ranks=ranks,
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.resumed = checkpoint[PROGRESS]

    def _begin_step(self) -> None:
        """Draws all the step's batches, as the weight of each depends on the others."""
        if self.curriculum.taken.total():
            self.between_steps()
            if self.curriculum.review_is_due(self.global_step):
                self._review()
        self.lessons = [self._lesson() for _ in range(self.trainer.accumulate_grad_batches)]
        if len(self.lessons) * self.trainer.world_size > 1:
            self.answers = max(1, sum(int((x.batch.targets >= 0).sum()) for x in self.lessons))

    def _lesson(self) -> Lesson:
        lesson = self.curriculum.lesson()
        if lesson.real:
            return lesson
        length = lesson.batch.inputs.shape[1]
        usable = usable_length(self.model, length, self.curriculum.task.seq_len)
        return lesson if usable == length else lesson.padded(usable, self.recipe.batch_rows(usable))

    def _restore(self, progress: Progress) -> None:
        own = progress["ranks"][self.global_rank % len(progress["ranks"])]
        self.started -= progress["seconds"]
        self.curve = [Point(*point) for point in progress["curve"]]
        self.curriculum.load_state_dict(progress["curriculum"])
        self.losses = [loss.to(self.device) for loss in own["losses"]]
        self.marks = [marks.to(self.device) for marks in own["marks"]]
        load_mixer_state(self.model, own["mixers"], lambda tensor: tensor.to(self.device))
        set_random_state(own["random"], self.device)

    def _review(self) -> None:
        """Every rank gets the same sum, and so moves up at the same step."""
        marks = sum(self.marks, torch.zeros(2, device=self.device))
        right, asked = self.trainer.strategy.reduce(marks, reduce_op="sum").tolist()
        self.marks.clear()
        self.curriculum.review(self.global_step, right / max(1, asked))

    def _point(self, valid: Score) -> Point:
        step, curriculum = self.global_step, self.curriculum
        loss = float(self.trainer.strategy.reduce(torch.stack(self.losses).mean()))
        point = Point(
            step=step,
            train_loss=loss * self.trainer.accumulate_grad_batches,
            valid_loss=valid.loss,
            valid_recall=valid.recall,
            lr=self.recipe.rate * curriculum.lr_factor(step - 1),
            seconds=round(time.perf_counter() - self.started, 2),
            parts=valid.parts(),
            stage=curriculum.stage + 1 if len(curriculum.stages) > 1 else None,
        )
        if curriculum.task.criterion != "capacity":
            return point
        pairs, topped = capacity(valid.slices[LOAD])
        return point._replace(valid_capacity=pairs, topped=topped)
