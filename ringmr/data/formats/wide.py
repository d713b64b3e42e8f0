"""Refusing UTF-16 with no byte order mark, and UTF-32. Much of either is valid UTF-8, full of NULs."""

import codecs

from ringmr.errors import BadInput

_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def check_not_wide(path: str, start: bytes) -> None:
    """`start` is the first bytes of a file whose encoding was not named."""
    is_marked = start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) and start[:4] != codecs.BOM_UTF32_LE
    if b"\0" not in start or is_marked:
        return
    counts = {encoding: _ascii_count(start, encoding) for encoding in _WIDE}
    if counts[likeliest := max(counts, key=counts.__getitem__)]:
        raise BadInput(
            f"{path} looks like {likeliest} text; give --encoding {likeliest}, "
            "or --encoding utf-8 if its NUL bytes are data"
        )


def _ascii_count(start: bytes, encoding: str) -> int:
    """How many ASCII characters it has in this encoding, or 0 if it does not read as text in it."""
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(start)
    except UnicodeDecodeError:
        return 0
    count = sum(map(str.isascii, text))
    # Other scripts have few ASCII characters, but their lines end as any do.
    has_its_line_ends = text.count("\n") > start.count(b"\n") // 2 or text.count(" ") > start.count(b" ") // 2
    return count if "\0" not in text and (count > len(text) // 2 or has_its_line_ends) else 0
