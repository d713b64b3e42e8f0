"""Compares answers from different engines without keeping the answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RELATIVE_TOLERANCE = 1e-9  # Engines add floats in different orders.


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Valid within one process, since it rests on `hash`."""

    hashes: NDArray[np.int64]  # One for each row, of all its fields but the floats.
    floats: NDArray[np.float64]  # The rows' floats, in the order of `hashes`.

    def difference(self, other: "Fingerprint") -> str | None:
        if len(self.hashes) != len(other.hashes):
            return f"{len(self.hashes):,} rows against {len(other.hashes):,}"
        if not np.array_equal(self.hashes, other.hashes):
            missing = len(np.setdiff1d(self.hashes, other.hashes))
            return f"{missing:,} rows differ" if missing else "the rows differ in order or in repeats"
        if len(self.floats) != len(other.floats):
            return f"{len(self.floats):,} floats against {len(other.floats):,}"
        wrong = np.count_nonzero(~np.isclose(self.floats, other.floats, rtol=RELATIVE_TOLERANCE, atol=0))
        return f"{wrong:,} floats differ" if wrong else None


def fingerprint(answer: Any, ordered: bool) -> Fingerprint:
    """Takes a list of rows or an Arrow table. Nesting and None are ignored, so pairs equal SQL's rows."""
    rows = answer if isinstance(answer, list) else zip(*(c.to_pylist() for c in answer.columns), strict=True)
    hashes: list[int] = []
    floats: list[float] = []
    owners: list[int] = []
    for row in rows:
        exact: list[Any] = []
        _flatten((row,), exact, floats)
        hashes.append(hash(tuple(exact)))
        owners += hashes[-1:] * (len(floats) - len(owners))
    if ordered:
        return Fingerprint(np.array(hashes), np.array(floats))
    return Fingerprint(np.sort(hashes), np.array(floats)[np.argsort(owners, kind="stable")])


def _flatten(fields: Iterable[Any], exact: list[Any], floats: list[float]) -> None:
    for field in fields:
        kind = type(field)
        if kind is float:
            floats.append(field)
        elif kind is tuple or kind is list:
            _flatten(field, exact, floats)
        elif isinstance(field, dict):
            _flatten(sorted(field.items()), exact, floats)
        elif kind is set:
            _flatten(sorted(field), exact, floats)
        elif kind is np.ndarray:
            _flatten(field.tolist(), exact, floats)
        elif field is not None:
            exact.append(field)
