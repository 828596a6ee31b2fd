"""A pass through the whole model, in which a check stands between each layer and its mixer."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from zoology_bench.backbone import Backbone
from zoology_bench.errors import FAILURES, InputError, one_line, require
from zoology_bench.ops.indexing import take
from zoology_bench.training.machine import seeded
from zoology_bench.training.mixer_state import preserved

Mix = Callable[[Tensor], Tensor]
Watch = Callable[[int, Mix, Tensor], Tensor]  # the layer's index, its mixer and the input -> output


def watched_pass(
    model: Backbone, tokens: Tensor, at: Tensor | None, watch: Watch, seed: int = 0
) -> Tensor:
    """`model.hidden`. Every pass meets the same state, and the random numbers of its seed.

    An error in a mixer or in `watch` becomes an InputError that names the layer.
    """

    def between(
        index: int, mix: Callable[..., Tensor], x: Tensor, ids: Tensor, picks: Tensor | None
    ) -> Tensor:
        def checked(x: Tensor) -> Tensor:
            due, y = tuple(take(x, picks).shape), mix(x, ids, picks)
            got = tuple(y.shape) if isinstance(y, Tensor) else f"a {type(y).__name__}"
            require(got == due, f"returns {got} where {due} is due.")
            return y

        try:
            return watch(index, checked, x)
        except FAILURES as error:
            verb = "" if isinstance(error, InputError) else "fails with "
            raise InputError(f"{layer_name(model, index)} {verb}{one_line(error)}") from error

    with preserved(model), seeded(seed):
        for index, layer in enumerate(model.layers):
            vars(layer)["mix"] = partial(between, index, layer.mix)
        return model.hidden(tokens, at)


def layer_name(model: Backbone, index: int) -> str:
    """As the subject of a message."""
    layer = model.layers[index]
    return f"Layer {index + 1}, '{layer.name}' ({type(layer.mixer).__name__}),"
