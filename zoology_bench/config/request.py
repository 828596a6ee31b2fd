"""What a command or a call asks for: the words of `train`, read but not yet checked."""

from collections.abc import Sequence
from pathlib import Path

from zoology_bench.config import hydra_settings
from zoology_bench.config.catalog import Catalog
from zoology_bench.config.compose import Composer
from zoology_bench.config.grid import expand
from zoology_bench.config.nested import Config, without
from zoology_bench.config.overrides import DELETE, parse
from zoology_bench.errors import require


class Request:
    """The values given for each setting, and the files that they may pick from."""

    def __init__(self, words: Sequence[str], config_dirs: Sequence[str | Path] = ()) -> None:
        self.composer = Composer(Catalog(config_dirs))
        given = parse(words, self.composer.catalog, hydra=True)
        hydras = {key: values for key, values in given.items() if hydra_settings.is_hydras(key)}
        self.axes = without(given, *hydras)
        for key in self.axes:
            require(
                key.partition(".")[0] != "grid",
                f"{key}: give an axis its values directly, as in seed=0,1.",
            )
        for key, values in hydras.items():
            require(len(values) == 1, f"{key} takes one value.")
        self.workers = hydra_settings.workers({key: value for key, (value,) in hydras.items()})
        self.sets_launcher = bool(hydras)
        if self.axes.get("experiment") == [DELETE]:
            del self.axes["experiment"]
        self.experiment, *others = self.axes.get("experiment", [None])
        require(not others, "Run one experiment at a time.")

    def single_values(self, hint: str) -> Config:
        """The settings as they were given, none of which may have several values."""
        for key, values in self.axes.items():
            require(len(values) == 1, f"{key} has several values. {hint}")
        return {key: value for key, (value,) in self.axes.items()}

    def points(self) -> list[Config]:
        """The settings of each run: the experiment's grid, and the given values."""
        pick = {"experiment": self.experiment}
        grid = self.composer.files(pick)["grid"] if self.experiment else {}
        require(isinstance(grid, dict), "`grid` must map each setting to a list of values.")
        return expand(grid, self.axes)
