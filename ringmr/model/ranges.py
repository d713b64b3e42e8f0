"""`range:N`, the input with no file: the numbers from 0 up to N."""

import re

from ringmr.errors import BadInput
from ringmr.model.manifest import Block

RANGE_PREFIX = "range:"
RANGE_MARK = b"range"  # All the content of its one block, whose count of records says the rest.
NUMBERS_MAX = 10**12
_NUMBER_BYTES = 8  # What each counts as when tasks and slots are sized.


def range_blocks(name: str) -> list[Block]:
    digits = name.removeprefix(RANGE_PREFIX)
    if not re.fullmatch("[0-9][0-9_]{0,30}", digits) or (count := int(digits.replace("_", ""))) > NUMBERS_MAX:
        raise BadInput(f"the N of range:N is a whole number from 0 to {NUMBERS_MAX:,}, not {digits!r:.80}")
    return [Block("0" * 8, 0, 0, count * _NUMBER_BYTES, count, RANGE_MARK)] if count else []
