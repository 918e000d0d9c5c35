"""The one exception that is the user's to fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake in the input. Its message names the cause and the remedy, and is shown without a traceback."""


def choices(wrong: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, and all of them."""
    names = list(known)
    nearest = get_close_matches(wrong, names, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}The choices are: {', '.join(names)}." if names else "There are none."


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Name the study's key in any mistake found inside the block."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from error
