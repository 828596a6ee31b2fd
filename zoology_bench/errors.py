"""The error for input that a user can put right, and the pieces of its messages."""

import os
import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Gt, Lt

# Bounds on settings, enforced when a config is bound to a constructor.
Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Probability = Annotated[float, Ge(0), Lt(1)]

FAILURES = (Exception, SystemExit)  # what a user's code may raise: its `sys.exit` ends only itself

OWN_AND_STANDARD = f"{Path(__file__).parent}{os.sep}", sysconfig.get_path("stdlib")


class InputError(ValueError):
    """Bad input. The command line prints the message alone, without a traceback."""


class RunFailed(RuntimeError):
    """A run raised an error after it had passed the checks. Its log has the traceback."""


def require(condition: bool, message: str) -> None:
    """Raises an InputError unless the condition holds."""
    if not condition:
        raise InputError(message)


def at_least(least: float, **settings: float) -> None:
    """Raises an InputError that names the first setting below `least`."""
    for name, value in settings.items():
        require(value >= least, f"{name}={value} must be at least {least}.")


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> InputError:
    """An error that offers the nearest known name or, if none is near, all of them."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean '{prefix}{nearest[0]}'?" if nearest else f"Known: {', '.join(names)}."
    return InputError(f"Unknown {kind} '{prefix}{name}'. {hint if names else 'There are none.'}")


def one_line(error: BaseException) -> str:
    """The error's first line and, if it came from the user's own code, the place."""
    text = str(error).strip().split("\n")[0]
    if isinstance(error, MemoryError) or "can't allocate memory" in text:
        return "Not enough memory at this size."
    if isinstance(error, InputError):
        return text
    summary = f"{type(error).__name__}: {text}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users_file(frame.filename):
            return f"{summary}, at {frame.filename}:{frame.lineno}, in {frame.name}: {frame.line}"
    return summary


def is_users_file(name: str) -> bool:
    """True unless the file belongs to Python, to an installed library or to this package."""
    installed = "site-packages" in name or "dist-packages" in name
    return not (installed or name.startswith(OWN_AND_STANDARD)) and Path(name).is_file()
