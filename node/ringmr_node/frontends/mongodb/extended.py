"""How Extended JSON passes to and from MongoDB's functions."""

import re

from ringmr.data.documents.extended_json import for_python, has_long_digits, python_key, python_value
from ringmr_node.frontends.scripts.script import Codec, Dialect

_SAFE = (1 << 53) - 1  # Up to here, a double tells every integer from the next.
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_LONG_DIGITS = re.compile(rb"%b|(?<![0-9.eE+-])(-?[0-9]{16,}+)(?![.eE])" % _STRING)
_WRAPPED_LONG = re.compile(rb'(?<!"\$date":)\{"\$numberLong":"(-?[1-9][0-9]*)"\}')


def _with_unsafe_integers(form: bytes, text: bytes) -> bytes:
    def changed(found: re.Match[bytes]) -> bytes:
        return form % found[1] if found[1] and abs(float(found[1])) > _SAFE else found[0]

    return _LONG_DIGITS.sub(changed, text) if has_long_digits(text) else text


def for_javascript(text: bytes) -> bytes:
    """Its parser would round an integer that a double cannot hold."""
    return _with_unsafe_integers(b'{"$numberLong":"%b"}', text)


def from_javascript(text: bytes) -> bytes:
    """It writes a large double as if it were an integer, and a NumberLong in a wrapper."""
    text = _with_unsafe_integers(b"%b.0", text)
    return _WRAPPED_LONG.sub(rb"\1", text) if b'"$numberLong"' in text else text


CODEC = Codec(for_python, python_key, python_value, for_javascript, from_javascript)
DIALECT = Dialect(__package__, f"{__name__}:CODEC", checks_scope=True)
