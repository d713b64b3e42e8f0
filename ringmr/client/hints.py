"""Saying what was probably meant, when one kind of input is given for another."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ringmr.client.items import is_table
from ringmr.data.formats.options import extension_of
from ringmr.errors import BadInput, NotFound

_FOR_VALUES = "for Python values or a DataFrame, use `ring.from_items(...)`"


def not_an_input(given: object) -> BadInput:
    return BadInput(f"an input is a dataset's name, a Path or a Job, not {_named(given)}; {_FOR_VALUES}")


def check_paths(paths: Any) -> None:
    if is_table(paths):
        raise _not_paths(paths)
    if isinstance(paths, Collection) and not all(isinstance(each, str | os.PathLike) for each in paths):
        raise _not_paths(paths)


def _not_paths(given: object) -> BadInput:
    return BadInput(f"`put` takes paths or URLs, not {_named(given)}; {_FOR_VALUES}, and then `save`")


def _named(given: object) -> str:
    text = repr(given)
    return text if len(text) <= 80 and "\n" not in text else f"a {type(given).__name__}"


@contextmanager
def hinting(inputs: Sequence[object]) -> Iterator[None]:
    """Add advice to the ring's refusal of a dataset's name."""
    try:
        yield
    except (NotFound, BadInput) as error:
        names = [each for each in inputs if isinstance(each, str) and ":" not in each]
        for name in names:
            refusals = f"no dataset {name!r}", f"no table {name!r}", f"{name!r:.80} cannot be a name"
            if any(refusal in str(error) for refusal in refusals):
                if os.path.exists(name) or extension_of(name) or not set(name).isdisjoint("/*"):
                    error.args = (f"{error}. A str names a dataset; for files, give Path({name!r})",)
                elif len(names) > 1:
                    error.args = (f"{error}. A str names a dataset; {_FOR_VALUES}",)
                break
        raise
