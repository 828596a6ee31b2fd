"""Finding a run's code and data when they are no longer where it was trained with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zoology_bench.config.nested import Config
from zoology_bench.config.schema import path_settings
from zoology_bench.errors import require
from zoology_bench.records.folder import RunFolder


@dataclass(frozen=True)
class Moved:
    """What the user says of where they are now. All else is looked for beside the run."""

    config_dirs: Sequence[str | Path] = ()
    data: str | Path | None = None
    maybe_data: str | None = None  # tried only if the data has gone

    def code(self, folder: RunFolder, stored: Sequence[str]) -> list[str]:
        """The folders to import from."""
        found = [_absolute(path) for path in self.config_dirs]
        for path in found:
            require(path.is_dir(), f"--config-dir {path} is not a folder.")
        for path in map(Path, stored):
            now = self._find(path, folder)
            found += [now] if now else _projects(folder)
        return [*dict.fromkeys(map(str, found))]

    def task(self, folder: RunFolder, stored: Config) -> Config:
        """The task's settings, with the paths that hold today."""
        task, keys = dict(stored), [key for key in path_settings(stored) if stored.get(key)]
        for key in keys:
            path, is_data = Path(stored[key]), key == keys[0]
            if is_data and self.data:
                task[key] = str(_absolute(self.data))
            elif path.is_absolute():  # or it is a name on the Hub
                now = self._find(path, folder) or (is_data and self.maybe_data)
                require(
                    bool(now),
                    f"{folder.path} was trained with task.{key}={path}, which is no longer there. "
                    "Give its new place as --data, or the folder that holds it as --config-dir.",
                )
                task[key] = str(now)
        return task

    def _find(self, path: Path, folder: RunFolder) -> Path | None:
        """The path itself, or else the longest end of it that exists in a likely place."""
        places = [*map(_absolute, self.config_dirs), *_projects(folder)]
        ends = (Path(*path.parts[start:]) for start in range(1, len(path.parts)))
        return next(filter(Path.exists, [path, *(p / end for end in ends for p in places)]), None)


def _projects(folder: RunFolder) -> list[Path]:
    """The folder that holds `runs/<sweep>/<run>`, and the working folder."""
    return [*folder.path.resolve().parents[2:3], Path.cwd()]


def _absolute(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


IN_PLACE = Moved()
