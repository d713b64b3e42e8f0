"""Reading local files as a bucket's items."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice

from ringmr.data.documents.loading import Loader
from ringmr.data.encoding.blocks import Packed
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.finding import Paths
from ringmr.data.formats.block_reader import read_block
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.opening import rereadable
from ringmr.data.formats.options import TYPES, ReadOptions, format_of, named_types
from ringmr.data.formats.snapshots.resolving import find_input
from ringmr.errors import BadInput, JobFailed, TooLarge
from ringmr.model.buckets import Item


def items_in(paths: Paths, field: str | None, reading: ReadOptions) -> Iterator[Item]:
    """Records under the key that their `field` gives. With none, the lines of an export."""
    loader, found = Loader(field), find_input(paths, reading)
    blocks = (
        FileCut(found, {**reading, "format": "text"}) if field is None else _blocks(found, field, reading)
    )
    for packed in blocks:
        try:
            for batch in read_block(packed.data, 0, 0, packed.records):
                is_lines = field is None or format_of(batch.path or "", reading.get("format")) == "text"
                for number, record in enumerate(batch.values, batch.line):
                    try:
                        if not is_lines:
                            yield loader.item_of(record)
                        elif record.strip():
                            yield from loader.items_in(record.encode())
                    except (BadInput, TooLarge) as error:
                        raise type(error)(f"{batch.path}, line {number}: {error}") from None
        except JobFailed as error:
            raise BadInput(f"{error.file}, line {error.line}: {error.message}") from None


def _blocks(found: list[SourceFile], field: str, reading: ReadOptions) -> Iterator[Packed]:
    """A CSV column of keys that looks like fractions or times is read as text: 1.10 is not the key 1.1."""
    if not any(format_of(each.path, reading.get("format")) in ("csv", "tsv") for each in found):
        yield from FileCut(found, reading)
        return
    with ExitStack() as copies:
        found = [copies.enter_context(rereadable(each)) for each in found]
        blocks = iter(cut := FileCut(found, reading))
        first = list(islice(blocks, 1))  # The columns' types are known from here on.
        if cut.schema.get(field, TYPES["text"]) in (TYPES["text"], TYPES["int"]):
            yield from chain(first, blocks)
        else:
            yield from FileCut(found, {**reading, "types": {field: "text", **_types_given(reading)}})


def _types_given(reading: ReadOptions) -> dict[str, str]:
    names = {kind: name for name, kind in TYPES.items()}
    return {column: names[kind] for column, kind in named_types(reading).items()}
