"""Recognising a row of units, such as `,kg,m/s`."""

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
is_bracketed = re.compile(r"\(.*\)|\[.*\]").fullmatch


def is_units(cells: Collection[str]) -> bool:
    """Whether the row has units and nothing else. A letter by itself could be a grade or a size."""
    words = {cell.strip() for cell in cells} - {"", "-"}
    is_plain = any(_is_unit(word) and not (len(word) == 1 and word.isalpha()) for word in words)
    return is_plain and all(_is_unit(word) or is_bracketed(word) for word in words)
