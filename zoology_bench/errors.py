"""The error for input that a user can put right, and the pieces of its messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated

from annotated_types import Ge, Gt, Lt

# Bounds on settings, enforced when a config is bound to a constructor.
Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Probability = Annotated[float, Ge(0), Lt(1)]


class InputError(ValueError):
    """Bad input. The command line prints the message alone, without a traceback."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def at_least(least: float, **settings: float) -> None:
    for name, value in settings.items():
        require(value >= least, f"{name}={value} must be at least {least}.")


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> InputError:
    """An error that offers the nearest known name or, if none is near, all of them."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean '{prefix}{nearest[0]}'?" if nearest else f"Known: {', '.join(names)}."
    return InputError(f"Unknown {kind} '{prefix}{name}'. {hint if names else 'There are none.'}")


def one_line(error: BaseException) -> str:
    text = str(error).strip().split("\n")[0]
    if isinstance(error, MemoryError) or "can't allocate memory" in text:
        return "Not enough memory at this size."
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
