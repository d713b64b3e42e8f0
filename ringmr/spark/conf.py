"""A script's settings."""

from collections.abc import Iterable
from typing import Any, Self

from ringmr.spark.errors import PySparkRuntimeError

VARIABLE_PREFIX = "spark.executorEnv."
system_properties: dict[str, str] = {}  # As in a JVM, those that begin with "spark." are defaults.


class SparkConf:
    """Settings by name. Any can be set and read; those that tune a JVM have no effect."""

    def __init__(self, loadDefaults: bool = True) -> None:
        defaults = system_properties if loadDefaults else {}
        self._values = {key: value for key, value in defaults.items() if key.startswith("spark.")}

    def set(self, key: str, value: Any) -> Self:
        """Set one, as text."""
        self._values[key] = str(value)
        return self

    def setIfMissing(self, key: str, value: Any) -> Self:
        """Set one, unless it is set."""
        return self if key in self._values else self.set(key, value)

    def setAll(self, pairs: Iterable[tuple[str, Any]]) -> Self:
        """Set several, given as pairs."""
        self._values |= {key: str(value) for key, value in pairs}
        return self

    def setMaster(self, value: str) -> Self:
        """`local[N]` makes N the default number of partitions. It does not choose the ring."""
        return self.set("spark.master", value)

    def setAppName(self, value: str) -> Self:
        """The name that the script's jobs have on the dashboard."""
        return self.set("spark.app.name", value)

    def setSparkHome(self, value: str) -> Self:
        return self.set("spark.home", value)

    def setExecutorEnv(
        self, key: str | None = None, value: str | None = None, pairs: Iterable[tuple[str, str]] | None = None
    ) -> Self:
        """An environment variable for the tasks, or several as `pairs`."""
        if (key is None) == (pairs is None):
            raise PySparkRuntimeError("give a key and its value, or else `pairs`", "KEY_VALUE_PAIR_REQUIRED")
        given = [(key, value)] if pairs is None else pairs
        return self.setAll((f"{VARIABLE_PREFIX}{name}", text) for name, text in given)

    def get(self, key: str, defaultValue: str | None = None) -> str | None:
        """The setting's text, or the default."""
        return self._values.get(key, defaultValue)

    def getAll(self) -> list[tuple[str, str]]:
        """All settings, as pairs."""
        return list(self._values.items())

    def contains(self, key: str) -> bool:
        """Whether it is set."""
        return key in self._values

    def toDebugString(self) -> str:
        """A line `key=value` for each setting."""
        return "\n".join(map("=".join, sorted(self._values.items())))
