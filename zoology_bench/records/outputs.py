"""Writing a command's files into a folder that may also hold the user's own."""

import hashlib
import os
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import mkdtemp

from zoology_bench.errors import require
from zoology_bench.files import atomic

# By command, a file and a phrase in it that mark a folder from before ledgers were kept.
UNLEDGERED = {
    "report": ("index.html", b": recall report</title>"),
    "inspect": ("inspect.json", b'"format": 1,'),
    "capacity": ("capacity.json", b'{"format": 1, "version"'),
}


def write_outputs(
    command: str, out: Path, files: Mapping[str, bytes | None], inputs: Collection[Path] = ()
) -> None:
    """Writes all of `files`, or none. None stands for a file that is out of date, and is to go.

    A ledger in the folder has the hash of all that the command wrote there. Any other file,
    an edited one included, is the user's, and is never replaced or removed.
    """
    present = [out / name for name in files if os.path.lexists(out / name)]
    sources = {path.resolve() for path in inputs}
    for path in present:
        require(
            path.resolve() not in sources,
            f"{path} is what `{command}` reads, and would be replaced. Write to another folder.",
        )
    ledger = out / f".written-by-{command}"
    if not ledger.exists() and _is_unledgered(command, out):
        _set_aside([path for path in present if files[path.name] is not None], out)
    written = set(ledger.read_text().splitlines()) if ledger.exists() else set()
    ours = [p for p in present if p.is_file() and _entry(p.name, p.read_bytes()) in written]
    new = {name: content for name, content in files.items() if content is not None}
    in_the_way = [name for name in new if os.path.lexists(out / name) and out / name not in ours]
    require(
        not in_the_way,
        f"{out} has files that `{command}` did not write, or that were edited since: "
        f"{', '.join(in_the_way)}. Nothing was written. Move them, or write to another folder.",
    )
    out.mkdir(parents=True, exist_ok=True)
    with ledger.open("a") as file:  # first, so that a command that is cut short can run again
        entries = {_entry(name, content) for name, content in new.items()}
        file.writelines(f"{entry}\n" for entry in sorted(entries - written))
    for name, content in new.items():
        with atomic(out / name) as draft:
            draft.write(content)
    for path in ours:
        if path.name not in new:
            path.unlink(missing_ok=True)


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _is_unledgered(command: str, out: Path) -> bool:
    name, phrase = UNLEDGERED[command]
    return (out / name).is_file() and phrase in (out / name).read_bytes()


def _set_aside(paths: Collection[Path], out: Path) -> None:
    """Without a ledger there is no telling whether they were edited, so they are kept."""
    earlier = out / Path(mkdtemp(prefix="earlier-", dir=out)).name
    for path in paths:
        path.rename(earlier / path.name)
    warnings.warn(f"The files of an earlier version have been moved to {earlier}.", stacklevel=1)
