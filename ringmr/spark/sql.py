"""As much of a SparkSession as a script needs to get its SparkContext."""

from typing import Any, ClassVar, NoReturn, Self

from ringmr.spark.conf import SparkConf
from ringmr.spark.core.context import SparkContext
from ringmr.spark.errors import NO_DATAFRAMES, unsupported


def _refuse(owner: str, name: str) -> NoReturn:
    if name.startswith("_"):  # Tools probe for these.
        raise AttributeError(name)
    raise unsupported(f"{owner}.{name}", NO_DATAFRAMES)


class Builder:
    """Gathers the settings of a session. Each call gives a new builder."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def __getattr__(self, name: str) -> NoReturn:
        _refuse("SparkSession.builder", name)

    def config(
        self,
        key: str | None = None,
        value: Any = None,
        conf: SparkConf | None = None,
        *,
        map: dict[str, Any] | None = None,
    ) -> "Builder":
        given = dict(conf.getAll() if conf else ()) | (map or {}) | ({key: value} if key else {})
        return Builder(self._settings | given)

    def master(self, master: str) -> "Builder":
        return self.config("spark.master", master)

    def appName(self, name: str) -> "Builder":
        return self.config("spark.app.name", name)

    def getOrCreate(self) -> "SparkSession":
        return SparkSession(SparkContext.getOrCreate(SparkConf().setAll(self._settings.items())))


class SparkSession:
    """It has a `sparkContext`, and refuses all that concerns DataFrames."""

    builder: ClassVar[Builder] = Builder({})

    def __init__(self, sparkContext: SparkContext) -> None:
        self.sparkContext = sparkContext
        self.version = sparkContext.version
        self.conf = sparkContext.getConf()

    def __getattr__(self, name: str) -> NoReturn:
        _refuse("SparkSession", name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def stop(self) -> None:
        self.sparkContext.stop()


def __getattr__(name: str) -> NoReturn:
    _refuse("sql", name)
