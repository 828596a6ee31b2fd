"""Names are what reports go by, so a run may not take one that stands for something else."""

from functools import cache

from zoology_bench.config.catalog import FOLDERS, HOME, Entry, read_yaml
from zoology_bench.config.compose import Composer
from zoology_bench.config.nested import Config
from zoology_bench.config.signatures import locate
from zoology_bench.errors import require


def require_true_names(composer: Composer, point: Config, config: Config, parent: Config) -> None:
    """`parent` has the settings that the run inherits from another."""
    for group, fits in (("model", _is_that_model), ("task", _is_that_task)):
        name = config[group]["name"]
        entries = composer.catalog.groups[group]
        other = next((entry for key, entry in entries.items() if key.lower() == name.lower()), None)
        if other is None or name == parent.get(group, {}).get("name"):
            continue
        picked = composer.files(point)[group]["name"] if group not in point else point[group]
        require(
            picked == other.path.stem or fits(composer, other, point, config[group]),
            f"{group}.name={name} would only label another {group} as {other.path.stem}. "
            f"To use that one, say {group}={other.path.stem}; or else take a new name.",
        )
        if group == "model":
            _require_own_classes(composer, other, point, config[group])


@cache
def shipped_sequence(name: str) -> set[str]:
    """The sequence mixers that a shipped model's own file names. Empty for any other name."""
    paths = (path for path in (HOME / FOLDERS["model"]).glob("*.yaml") if path.stem == name)
    return {mixer for path in paths for mixer in read_yaml(path).get("sequence", [])}


def _require_own_classes(composer: Composer, other: Entry, point: Config, model: Config) -> None:
    """Another class under a mixer's name would pass for that mixer."""
    for name in model["mixers"]:
        if (key := f"model.mixers.{name}._target_") in point:
            theirs = composer.files({"model": other.path.stem})["model"]["mixers"].get(name)
            require(
                not theirs or locate(theirs, key) is locate(model["mixers"][name], key),
                f"{key} makes it another model than {other.path.stem}. Give it a new model.name.",
            )


def _is_that_model(composer: Composer, other: Entry, _: Config, model: Config) -> bool:
    """It has the mixers that the other's file adds or, failing those, that it inherits."""
    theirs = composer.files({"model": other.path.stem})["model"]
    roles = [role for role in ("sequence", "channel") if role in other.node] or ["sequence"]
    names = {
        role: theirs[role] if isinstance(theirs[role], list) else [theirs[role]] for role in roles
    }
    return all(set(names[role]) <= set(model[role]) for role in roles)


def _is_that_task(composer: Composer, other: Entry, point: Config, task: Config) -> bool:
    """A file may keep the name of a task that it adjusts."""
    theirs = composer.files({"task": other.path.stem})["task"]
    return "task.name" not in point and task["_target_"] == theirs.get("_target_")
