"""On a node: finding the columns of a table's files, from as few of them as the query allows."""

import asyncio
from itertools import chain

import msgspec
from msgspec.structs import replace

from ringmr.model.file_inputs import FileRange, FileSet
from ringmr_node.connectors.files.inspections import Inspector
from ringmr_node.frontends.sql.calls import NeededFiles
from ringmr_node.frontends.sql.model import ROW_BYTES, Files, Statement, Survey
from ringmr_node.planner.file_splits import cut_into

_SURVEY = f"{__package__}.files.reading:survey"
_JSON = {"json", "jsonl"}
_PIECE_BYTES = (
    4 << 20
)  # Of JSON. They depend on the file alone, so that what is found serves any later query.
_PIECES_MAX = 1024  # Of one file.
_MERGED_AT_A_TIME = 500  # Then the node's loop gets a turn.


async def surveyed(files: FileSet, inspector: Inspector) -> Files:
    if files.reading.table:  # Its log has the columns, and the compiler skips its partitions.
        return Files(files, Survey(files.schema, files.size // ROW_BYTES + 1))
    is_json = not _JSON.isdisjoint(files.formats)
    ranges = list(chain.from_iterable(map(_pieces, files.ranges))) if is_json else files.ranges
    survey, decode = Survey(), msgspec.msgpack.Decoder(Survey).decode
    for at, finding in enumerate(
        await inspector.findings(_SURVEY, files.reading, ranges, reads_all=is_json), 1
    ):
        survey += decode(finding)
        if not at % _MERGED_AT_A_TIME:
            await asyncio.sleep(0)
    return Files(files, survey)


def _pieces(given: FileRange) -> list[FileRange]:
    return cut_into(given, min(_PIECES_MAX, given.size // _PIECE_BYTES))


async def surveyed_for(statement: Statement, name: str, files: FileSet, inspector: Inspector) -> Files:
    """Without the folders that the query's filters rule out. No file in those is opened."""
    if not files.reading.partitions or (statement.insert and statement.insert.table == name):
        return await surveyed(files, inspector)
    paths = [each.file.path for each in files.ranges]
    needed = await inspector.workers.call(NeededFiles(statement.text, name, files.reading.partitions, paths))
    if len(needed) == len(paths):
        return await surveyed(files, inspector)
    # With none, one is still needed for the columns.
    found = await surveyed(replace(files, ranges=[files.ranges[at] for at in needed or [0]]), inspector)
    return replace(found, is_part=True)
