"""Finding the names of a file's columns where it lies, to tell whether `columns` names one that none has."""

from contextlib import closing
from typing import Any

import msgspec

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.formats.in_place import NOT_DAMAGE, format_in, opened_whole
from ringmr.data.formats.json_rows import MemberSearch
from ringmr.data.formats.opening import has_plain_ranges
from ringmr.data.formats.parts import Unpacked
from ringmr.data.formats.registry import FORMATS, function_of
from ringmr.data.formats.selection import Selection, selection_in
from ringmr.errors import BadInput
from ringmr.model.file_inputs import FileRange, Reading


def inspect(file: OpenFile, given: FileRange, reading: Reading) -> bytes:
    """The names, or None if the file may have any others. The task that reads a damaged file says so."""
    selection = selection_in(reading)
    try:
        is_sure = _show_names(file, given, reading, selection)
    except NOT_DAMAGE:
        raise
    except BadInput:
        is_sure = False
    return msgspec.msgpack.encode(selection.seen if is_sure else None)


def _show_names(file: OpenFile, given: FileRange, reading: Reading, selection: Selection) -> bool:
    name = format_in(given, reading)
    format = FORMATS[name]
    if format.encoding == "csv":
        from ringmr.data.formats.delimited.ranges import layouts_in

        selection.choose(column.name for layout in layouts_in(reading.notes) for column in layout.columns)
        return True
    if format.names and has_plain_ranges(file, given.file):
        function_of(name, format.names)(given.file.path, file, selection.choose)
        return True
    cut: Any = function_of(name, format.cut)
    with opened_whole(file, given, reading) as content:
        if format.encoding == "arrow":
            with closing(cut(content, selection.choose)) as tables:
                next(tables)
            return True
        members = MemberSearch(selection)
        with closing(cut(content, Unpacked(), given.size)) as spans:
            for span, lines in spans:
                members.search(span, lines)
                if members.is_over:
                    break
        return not members.has_given_up
