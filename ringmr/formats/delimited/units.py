"""Telling a row of units, or another second header, from a record that has words among numbers."""

import re
from collections.abc import Collection

_PREFIXED = r"[nuµμmcdhkKMGT]?(?:m|g|s|l|L|Hz|Pa|bar|Wh?|V|Ah?|J|N|B|mol|cal|Ω|[oO]hms?)"
_NAMED = (
    r"(?i:[°º][CFKNEW]?|deg(?:rees?)?(?:[ _]?(?:[CFK]|north|east))?|celsius|fahrenheit|kelvin"
    r"|percent|ppm|ppb|rpm|dBA?"
    r"|psi|mph|kph|knots|mmHg|lbs?|oz|in|ft|yd|mi|ha|gal|pcs|min|sec|hrs?|yrs?|rad|bpm|UTC|USD|EUR|GBP|CHF|JPY"
    r"|(?:milli|centi|kilo)?(?:met(?:er|re)|gram|lit(?:er|re)|second|watt|volt|byte)s?|inch(?:es)?|feet"
    r"|(?:minute|hour|day|week|month|year|mile|pound|tonne|dollar|euro|piece|unit)s"
    r"|(?:yy(?:yy)?|mm|dd|hh)(?:[-/.: T](?:yy(?:yy)?|mm|dd|hh|ss))+)|[%‰$€£¥hdtKC]"
)
_FACTOR = rf"(?:{_PREFIXED}|{_NAMED})(?:(?:\^-?|(?<=[a-z])-?)[1-3]|[²³])?"
_is_unit = re.compile(rf"[(\[]?(?:1/)?{_FACTOR}(?:[ /*·.]{_FACTOR})*[)\]]?").fullmatch
_is_bracketed = re.compile(r"\(.*\)|\[.*\]").fullmatch


def is_units(cells: Collection[str]) -> bool:
    """Whether the row has units and nothing else. A letter by itself could be a grade or a size."""
    words = {cell.strip() for cell in cells} - {"", "-"}
    is_plain = any(_is_unit(word) and not (len(word) == 1 and word.isalpha()) for word in words)
    return is_plain and all(_is_unit(word) or _is_bracketed(word) for word in words)


def is_label(words: set[str], is_alone: bool, records: int) -> bool:
    """`words` stand above numbers in so many `records`. `is_alone`: the row's columns of text are empty."""
    if is_units(words):
        return True
    names = [word for word in words if re.search(r"[^\W\d]{2}|^[^\W\d]$", word) or _is_bracketed(word)]
    is_odd = is_alone or len(names) > 1 or any(map(_is_bracketed, names))
    return bool(names) and is_odd and records > 1
