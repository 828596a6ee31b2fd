"""The files of rows in a folder, by split: as its dataset card lists them, or by their names."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from zoology_bench.errors import require, unknown
from zoology_bench.tasks.base import UNUSED
from zoology_bench.tasks.io.sources import CARD, TABLES, card_entry, file_type, files_in
from zoology_bench.tasks.io.splits import (
    Assignment,
    Rule,
    assign_files,
    assign_stored,
    is_stray_split,
)

# JSON files that stand beside data, and hold none.
COMPANIONS = {"tokenizer", "tokenizer_config", "special_tokens_map", "vocab", "config"}
COMPANIONS |= {"dataset_info", "dataset_infos", "citation"}


def assign_rows(where: Path, subset: str | None, rule: Rule) -> Assignment:
    """`where` is a file or a folder."""
    if where.is_file():
        require(subset is None, f"subset={subset} is for folders and the Hub, not for one file.")
        return assign_files([where.name], rule, where)
    names = [name for name in files_in(where) if is_table(name) or is_stray_split(name)]
    require(bool(names), f"{where} has no Parquet (.parquet) or JSON Lines (.jsonl) file.")
    if not (configs := _configs(where, names)):
        require(subset is None, f"subset={subset}: {where} has no card that lists any.")
        return assign_files(names, rule, where)
    if (config := configs.get(subset or next(iter(configs)))) is None:
        raise unknown("subset", str(subset), configs)
    listed = {name for splits in configs.values() for files in splits.values() for name in files}
    strays = [name for name in names if name not in listed]
    require(
        not strays or rule.way == "named_only",
        f"{where / CARD} does not list {', '.join(strays[:5])}. Add it there, or say "
        "task.splits=named_only to leave it out.",
    )
    if None in config:
        found = assign_files(config[None], rule, where)
    else:
        splits = assign_stored([*map(str, config)], rule, where)
        found = {
            ours: [f for name in theirs for f in config[name]] for ours, theirs in splits.items()
        }
    return found | ({UNUSED: [*found.get(UNUSED, []), *strays]} if strays else {})


def is_table(name: str) -> bool:
    """Whether a file of that name holds rows."""
    path = Path(name)
    is_companion = path.suffix == ".json" and path.stem in COMPANIONS
    return file_type(name) in TABLES and not is_companion


def _configs(folder: Path, names: list[str]) -> dict[str, dict[str | None, list[str]]]:
    """The files of each subset that the folder's card lists, by split if it says. Default first."""
    listed = [{"config_name": "default"} | entry for entry in card_entry(folder, "configs") or []]
    entries = sorted(listed, key=lambda e: not e.get("default", e["config_name"] == "default"))
    configs: dict[str, dict[str | None, list[str]]] = {}
    for entry in entries:
        splits = configs.setdefault(entry["config_name"], {})
        for item in _listed(entry.get("data_files", "*")):
            split, patterns = (
                (item["split"], item["path"]) if isinstance(item, dict) else (None, item)
            )
            for pattern in _listed(patterns):
                pattern = Path(entry.get("data_dir", ""), pattern).as_posix().replace("**/", "*")
                found = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
                require(bool(found), f"{folder / CARD} lists {pattern}, which is not there.")
                splits[split] = [*dict.fromkeys([*splits.get(split, []), *found])]
    return configs


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
