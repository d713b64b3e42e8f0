"""Errors with their SQLSTATE, which is how clients tell them apart."""

import re
from enum import StrEnum

from ringmr import errors


class State(StrEnum):
    WARNING = "01000"
    PROTOCOL_VIOLATION = "08P01"
    NOT_SUPPORTED = "0A000"
    CARDINALITY_VIOLATION = "21000"
    DATA_EXCEPTION = "22000"
    OUT_OF_RANGE = "22003"
    BAD_DATETIME = "22007"
    DIVISION_BY_ZERO = "22012"
    NOT_UTF8 = "22021"
    BAD_VALUE = "22023"
    BAD_TEXT = "22P02"
    BAD_BINARY = "22P03"
    IN_TRANSACTION = "25001"
    READ_ONLY = "25006"
    NO_TRANSACTION = "25P01"
    FAILED_TRANSACTION = "25P02"
    NO_STATEMENT = "26000"
    BAD_AUTHORIZATION = "28000"
    BAD_PASSWORD = "28P01"
    NO_CURSOR = "34000"
    NO_SAVEPOINT = "3B001"
    CONFLICT = "40001"
    BAD_QUERY = "42000"
    NO_PRIVILEGE = "42501"
    SYNTAX = "42601"
    AMBIGUOUS_COLUMN = "42702"
    NO_COLUMN = "42703"
    NO_OBJECT = "42704"
    GROUPING = "42803"
    TYPE_MISMATCH = "42804"
    NO_FUNCTION = "42883"
    NO_TABLE = "42P01"
    NO_PARAMETER = "42P02"
    DUPLICATE_CURSOR = "42P03"
    DUPLICATE_STATEMENT = "42P05"
    DUPLICATE_TABLE = "42P07"
    NO_RESOURCES = "53000"
    DISK_FULL = "53100"
    OUT_OF_MEMORY = "53200"
    TOO_MANY_CONNECTIONS = "53300"
    LIMIT_EXCEEDED = "54000"
    WRONG_STATE = "55000"
    FIXED_SETTING = "55P02"
    CANCELLED = "57014"
    SHUTDOWN = "57P01"
    NOT_NOW = "57P03"
    SYSTEM = "58000"
    INTERNAL = "XX000"
    DATA_LOST = "XX001"


class PostgresError(Exception):
    def __init__(self, state: State, message: str, detail: str = "", routine: str = "") -> None:
        super().__init__(message)
        self.state = state
        self.message = message
        self.detail = detail
        self.routine = routine


class Fatal(PostgresError):
    """It ends the connection."""


def stopping() -> Fatal:
    return Fatal(State.SHUTDOWN, "this node is stopping; connect to another")


_BY_KIND = {
    errors.TooLarge: State.LIMIT_EXCEEDED,
    errors.Busy: State.NO_RESOURCES,
    errors.DiskFull: State.DISK_FULL,
    errors.Unavailable: State.SYSTEM,
    errors.DataLost: State.DATA_LOST,
    errors.JobCancelled: State.CANCELLED,
}
# An error comes from a worker or a stored job as text. The first of these that begins it decides.
_BY_MESSAGE = {
    r"Parser Error": State.SYNTAX,
    r"there (is no table|are no schemas)|Catalog Error: Table with": State.NO_TABLE,
    r"Binder Error: Referenced table": State.NO_TABLE,
    r"Catalog Error: [\w ]*Function with|Binder Error: No function matches": State.NO_FUNCTION,
    r"Catalog Error|unrecognized configuration parameter|there is no (type|schema)": State.NO_OBJECT,
    r"Binder Error: Ambiguous": State.AMBIGUOUS_COLUMN,
    r"Binder Error: .*(GROUP BY clause|contain aggregates)": State.GROUPING,
    r"Binder Error: (Referenced column|.*not have a column)|the table .* has no column": State.NO_COLUMN,
    r"Binder Error: Cannot (compare|mix)|Mismatch Type Error": State.TYPE_MISMATCH,
    r"Binder Error": State.BAD_QUERY,
    r"[\w ]+ Error: Division by zero": State.DIVISION_BY_ZERO,
    r"Conversion Error: (invalid )?(date|time)": State.BAD_DATETIME,
    r"Out of Range Error|Conversion Error: .*out of range": State.OUT_OF_RANGE,
    r"Conversion Error": State.BAD_TEXT,
    r"Invalid Input Error: More than one row": State.CARDINALITY_VIOLATION,
    r"Invalid Input Error": State.DATA_EXCEPTION,
    r"Out of Memory": State.OUT_OF_MEMORY,
    r"Permission Error|.* is not allowed": State.NO_PRIVILEGE,
    r"no value is given for the parameter": State.NO_PARAMETER,
    r".*(exists; overwrite it|already exists|which a table would hide)": State.DUPLICATE_TABLE,
    r".*while this job ran": State.CONFLICT,
    r"Not implemented Error|.*(not supported|cannot be distributed)": State.NOT_SUPPORTED,
}


def translated(error: errors.RingError) -> PostgresError:
    message, _, detail = str(error).partition("\n")
    states = [state for kind, state in _BY_KIND.items() if isinstance(error, kind)]
    states += [state for start, state in _BY_MESSAGE.items() if re.match(start, message[:500], re.IGNORECASE)]
    otherwise = State.INTERNAL if type(error) is errors.RingError else State.BAD_QUERY
    return PostgresError(states[0] if states else otherwise, message, detail.strip("\n"))
