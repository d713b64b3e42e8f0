"""The jobs of the suite `batches`. Every engine runs the same function, and adds a column of scores."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FEATURES = [f"x{at}" for at in range(4)]
_FILES = 8
_GROUP_ROWS = 1 << 17


class Job(NamedTuple):
    format: str
    score: Callable[[Any], Any]  # From a dict of NumPy arrays or a DataFrame to a column of float64.


def features(data: Path, rows: int) -> Path:
    """A folder of Parquet files, which is made once."""
    folder = data / f"features-{rows}"
    if not folder.exists():
        (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
        for number, ids in enumerate(np.array_split(np.arange(rows), _FILES)):
            numbers = np.random.default_rng(number).standard_normal((len(FEATURES), len(ids)), np.float32)
            table = pa.table({"id": ids, **dict(zip(FEATURES, numbers, strict=True))})
            pq.write_table(table, draft / f"{number}.parquet", row_group_size=_GROUP_ROWS)
        draft.rename(folder)
    return folder


def _matrix(columns: Any) -> Any:
    return np.column_stack([columns[name] for name in FEATURES])


def _network() -> Job:
    random = np.random.default_rng(0)
    hidden, output = (random.standard_normal(shape, np.float32) for shape in ((len(FEATURES), 16), 16))
    return Job("numpy", lambda columns: (np.maximum(_matrix(columns) @ hidden, 0) @ output).astype(float))


def _classifier() -> Job:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    examples = np.random.default_rng(0).standard_normal((1000, len(FEATURES)))
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(examples, examples.sum(axis=1) > 0)
    return Job("numpy", lambda columns: model.predict_proba(_matrix(columns))[:, 1].astype(float))


def _frame_step() -> Job:
    def score(frame: Any) -> Any:
        mixed = (frame["x0"].clip(-1, 1) * frame["x1"]).where(frame["x2"] > 0, frame["x3"].abs())
        return mixed.astype(float).to_numpy()

    return Job("pandas", score)


JOBS = {"numpy": _network, "scikit-learn": _classifier, "pandas": _frame_step}
