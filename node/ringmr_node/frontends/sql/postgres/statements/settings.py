"""A session's settings. One that would change a result is either obeyed or refused, and never ignored."""

import re
from typing import NamedTuple

from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.parameters import truth
from ringmr_node.frontends.sql.postgres.statements.commands import Login

VERSION = "PostgreSQL 15.0 (ringmr), 64-bit"  # Clients choose their catalog queries by the number.
ISOLATION = "read committed"  # The strictest that a ring has.
LEVELS = "read uncommitted", ISOLATION, "repeatable read", "serializable"
SETTINGS_MAX = 1000  # That a session has changed.
VALUE_LENGTH_MAX = 1000


class _Fixed(NamedTuple):
    value: str
    spellings: str  # A pattern of what it may be set to, since that changes nothing.


_ON, _OFF = _Fixed("on", "on|true|yes|1"), _Fixed("off", "off|false|no|0")
_FIXED = {
    "client_encoding": _Fixed("UTF8", "utf.?8|unicode|sql_ascii"),
    "DateStyle": _Fixed("ISO, MDY", "iso(, *(mdy|dmy|ymd|us|euro|european))?|mdy|dmy|ymd"),
    "IntervalStyle": _Fixed("postgres", "postgres"),
    "TimeZone": _Fixed("UTC", r"(etc/)?(utc|uct|gmt|zulu|universal|z)?([+-]?00?(:?00)?)?"),
    "bytea_output": _Fixed("hex", "hex"),
    "standard_conforming_strings": _ON,
    "array_nulls": _ON,
    "transform_null_equals": _OFF,
    "role": _Fixed("none", "none"),
}
_READ_ONLY = {
    "server_version": "15.0",
    "server_version_num": "150000",
    "server_encoding": "UTF8",
    "integer_datetimes": "on",
    "is_superuser": "on",
    "in_hot_standby": "off",
    "lc_collate": "C",
    "lc_ctype": "C",
    "block_size": "8192",
    "max_connections": "4096",
    "max_function_args": "100",
    "max_identifier_length": "255",
    "max_index_keys": "32",
    "max_prepared_transactions": "0",
}
_OBEYED = {
    "statement_timeout": "0",
    "default_transaction_read_only": "off",
    "transaction_read_only": "off",
    "default_transaction_isolation": ISOLATION,
    "transaction_isolation": ISOLATION,
}
# These concern things that a ring does not have, so they are only remembered.
_HARMLESS = {
    "application_name": "",
    "search_path": '"$user", public',
    "extra_float_digits": "1",
    "client_min_messages": "notice",
    "default_tablespace": "",
    "default_table_access_method": "heap",
    "plan_cache_mode": "auto",
    "xmloption": "content",
    "backslash_quote": "safe_encoding",
    **dict.fromkeys(("lc_messages", "lc_monetary", "lc_numeric", "lc_time"), "C"),
    **dict.fromkeys(("work_mem", "maintenance_work_mem", "temp_buffers", "effective_cache_size"), "4MB"),
    **dict.fromkeys(("lock_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout"), "0"),
    **dict.fromkeys(
        ("transaction_timeout", "max_parallel_workers_per_gather", "ssl_renegotiation_limit"), "0"
    ),
    **dict.fromkeys(("jit", "geqo", "default_transaction_deferrable", "transaction_deferrable"), "off"),
    **dict.fromkeys(("row_security", "synchronous_commit", "synchronize_seqscans"), "on"),
    **dict.fromkeys(("check_function_bodies", "escape_string_warning"), "on"),
}
_ALSO_HARMLESS = re.compile(r"(enable|log|tcp|jit)_\w+|\w+_cost|\w+(\.\w+)+")
_REPORTED = (
    *("server_version", "server_encoding", "client_encoding", "application_name", "DateStyle", "TimeZone"),
    *("IntervalStyle", "integer_datetimes", "standard_conforming_strings", "is_superuser", "in_hot_standby"),
    *("session_authorization", "default_transaction_read_only"),
)
_SPELLED = {name.lower(): name for name in _FIXED}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}

Values = dict[str, str]


def spelled(name: str) -> str:
    return _SPELLED.get(name.lower(), name.lower())


def no_setting(name: str) -> PostgresError:
    return PostgresError(State.NO_OBJECT, f'unrecognized configuration parameter "{name:.200}"')


def is_on(name: str, value: str) -> bool:
    try:
        return truth(value)
    except KeyError:
        raise PostgresError(State.BAD_VALUE, f"{name} must be on or off, and not {value!r:.80}") from None


def _seconds(duration: str) -> float:
    if not (parts := re.fullmatch(r"\s*(\d{1,10}(?:\.\d*)?)\s*(us|ms|s|min|h|d|)\s*", duration, re.ASCII)):
        raise PostgresError(State.BAD_VALUE, f"{duration!r:.80} is no duration; write 500ms, 30s or 5min")
    return float(parts[1]) * _SECONDS[parts[2]]


def _checked(name: str, value: str) -> str:
    """The value that the setting then has."""
    if len(name) + len(value) > VALUE_LENGTH_MAX:
        raise PostgresError(State.LIMIT_EXCEEDED, f"a setting exceeds {VALUE_LENGTH_MAX:,} characters")
    if fixed := _FIXED.get(name):
        if not re.fullmatch(fixed.spellings, value.strip("'"), re.IGNORECASE):
            advice = "; convert times with AT TIME ZONE" if name == "TimeZone" else ""
            raise PostgresError(
                State.NOT_SUPPORTED, f"{name} is always {fixed.value}, and cannot be {value!r:.80}{advice}"
            )
        return fixed.value
    if name in _READ_ONLY or name == "session_authorization":
        raise PostgresError(State.FIXED_SETTING, f'parameter "{name}" cannot be changed')
    if name == "statement_timeout":
        _seconds(value)
    elif name.endswith("transaction_read_only"):
        return "on" if is_on(name, value) else "off"
    elif name.endswith("transaction_isolation"):
        if value.lower() not in LEVELS:
            raise PostgresError(State.BAD_VALUE, f"{value!r:.80} is no isolation level")
        return value.lower() if value.lower() in LEVELS[:2] else ISOLATION
    elif not (name in _HARMLESS or _ALSO_HARMLESS.fullmatch(name)):
        raise no_setting(name)
    return value


class Settings:
    """A change makes a new dict, so a savepoint can keep the old one."""

    def __init__(self, login: Login) -> None:
        fixed = {name: each.value for name, each in _FIXED.items()}
        self._defaults = fixed | _READ_ONLY | _OBEYED | _HARMLESS | {"session_authorization": login.user}
        self.session: Values = {}
        self.local: Values = {}  # Until the transaction ends.

    def all(self) -> Values:
        values = self._defaults | self.session | self.local
        return values | {name: self[name] for name in ("transaction_read_only", "transaction_isolation")}

    def __getitem__(self, name: str) -> str:
        if name in ("transaction_read_only", "transaction_isolation") and name not in self.local:
            name = f"default_{name}"
        for values in (self.local, self.session, self._defaults):
            if name in values:
                return values[name]
        raise no_setting(name)

    def reported(self) -> Values:
        """Those of which the client is told whenever they change."""
        return {name: self[name] for name in _REPORTED}

    @property
    def timeout(self) -> float | None:
        return _seconds(self["statement_timeout"]) or None

    def set_default(self, name: str, value: str) -> None:
        self._defaults[spelled(name)] = _checked(spelled(name), value)

    def set(self, name: str, value: str | None, is_local: bool = False) -> None:
        """With None, to its default."""
        name = spelled(name)
        if value is None and name in self._defaults:
            value = self._defaults[name]
        else:
            value = _checked(name, value or "")
        if len(self.session) + len(self.local) >= SETTINGS_MAX and name not in self.all():
            raise PostgresError(State.LIMIT_EXCEEDED, f"the session has changed {SETTINGS_MAX:,} settings")
        if is_local or name in ("transaction_read_only", "transaction_isolation"):
            self.local = self.local | {name: value}
        else:
            self.session = self.session | {name: value}
            self.local = {other: each for other, each in self.local.items() if other != name}

    def reset_all(self) -> None:
        self.session = {}
        self.local = {name: value for name, value in self.local.items() if name.startswith("transaction_")}
