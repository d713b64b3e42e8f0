"""The runtime for Hadoop Streaming. Each map task sorts its own output, and a reduce task merges them.

A pair in its exchange has a reducer's number as its key, and as its value a map task's number and many lines.
"""

import io
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from ringmr.context import job_context
from ringmr.data.encoding.blocks import unpack
from ringmr.data.encoding.frames import Columns
from ringmr.data.formats.export import contents_of
from ringmr.data.formats.lines import without_mark
from ringmr.shipping import bundle
from ringmr.shipping.bundle import Bundle, JobFolder
from ringmr.streaming.request import Operator, Programs
from ringmr.streaming.settings import Settings
from ringmr_node.connectors.files.scan import spans
from ringmr_node.frontends.streaming.aggregate import aggregated
from ringmr_node.frontends.streaming.lines import Keys, rejoined, with_newlines
from ringmr_node.frontends.streaming.programs import Launcher
from ringmr_node.frontends.streaming.sorter import Sorter
from ringmr_node.worker.received import received_pairs
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import writer_for

_PIECE_BYTES = 1 << 20
_HEAVY_KEYS = 5


def run(task: Task) -> None:
    operator = msgspec.msgpack.decode(task.spec.operators[0].payload, type=Operator)
    if not task.job.cache:
        programs = msgspec.msgpack.decode(task.job.code, type=Programs)
        task.job.cache.update(programs=programs, folder=JobFolder(Bundle.decode(programs.bundle)))
    with (
        job_context({}) as task.counters,
        tempfile.TemporaryDirectory(dir=bundle.parent_folder) as folder,
    ):
        work = _Work(task, operator, task.job.cache["programs"], os.path.realpath(folder))
        work.map() if operator.action == "map" else work.reduce()
        work.writer.close()
    task.job.cache["folder"].check_unchanged()


class _Work:
    def __init__(self, task: Task, operator: Operator, programs: Programs, folder: str) -> None:
        spec, is_map = task.spec, operator.action == "map"
        self.writer = writer_for(task)
        self._task = task
        self._folder = "".join(operator.folders[spec.input : spec.input + 1])
        if spec.scan and not operator.folders:
            self._folder = os.path.join(spec.scan.reading.root, "")
        self._settings = settings = Settings(programs)
        self._keys = Keys(settings)
        files = task.job.cache["folder"].path
        self._launcher = Launcher(settings, programs.environment, spec.job, is_map, files, folder)
        self._sorter = Sorter(self._keys.sort_options, folder)

    def map(self) -> None:
        settings, keys, unit = self._settings, self._keys, self._task.spec.unit
        chunks: Iterable[bytes] = self._mapped()
        if not settings.reduces:
            return self._keep(rejoined(chunks, settings.map_output, settings.output_separator))
        chunks = self._counting(self._sorter.sorted(keys.sortable(chunks)))
        if settings.combiner not in (None, ["aggregate"]):
            chunks = self._launcher.run("combiner", settings.combiner, keys.bare(chunks), unit)
            chunks = self._sorter.sorted(keys.sortable(chunks, from_combiner=True))
        self._shuffle(chunks)

    def _mapped(self) -> Iterator[bytes]:
        """In Hadoop each file has a task of its own, so no two mappers are told the same task's number."""
        settings, spec = self._settings, self._task.spec
        folder = self._folder
        for index, ((path, _), parts) in enumerate(groupby(_input(self._task), itemgetter(0, 1))):
            chunks: Iterable[bytes] = map(itemgetter(2), parts)
            if settings.input_ends_at_cr:
                chunks = map(with_newlines, chunks)
            number = spec.unit + index * spec.width
            yield from self._launcher.run(
                "mapper", settings.mapper, _whole_lines(chunks), number, folder + path
            )

    def reduce(self) -> None:
        settings = self._settings
        merged = self._keys.bare(self._merged())
        if settings.reducer == ["aggregate"]:
            return self._keep(aggregated(merged, settings.reduce_input, settings.output_separator))
        chunks = self._launcher.run("reducer", settings.reducer, merged, self._task.spec.unit)
        self._keep(rejoined(chunks, settings.reduce_output, settings.output_separator))

    def _merged(self) -> Iterator[bytes]:
        values = (value for batch in received_pairs(self._task) for value in batch.values.tolist())
        if len(self._task.spec.notes) == 1:  # Every map task leaves a note.
            return map(itemgetter(1), values)
        return self._sorter.merged(map(itemgetter(1), run) for _, run in groupby(values, itemgetter(0)))

    def _counting(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        counts: Counter[bytes] = Counter()
        for chunk in _evened(chunks):
            self._keys.count_heavy(chunk, counts)
            counts = Counter(dict(counts.most_common(8 * _HEAVY_KEYS)))
            yield chunk
        heaviest = counts.most_common(_HEAVY_KEYS)
        self._task.heavy = {repr(key[:80].decode(errors="replace")): lines for key, lines in heaviest}

    def _shuffle(self, chunks: Iterable[bytes]) -> None:
        for chunk in _evened(chunks):
            shares = dict(self._keys.by_slot(chunk))
            values = [(self._task.spec.unit, lines) for lines in shares.values()]
            self.writer.write_pairs(Columns(list(shares), values))

    def _keep(self, chunks: Iterable[bytes]) -> None:
        name, line = f"part-{self._task.spec.unit:05}", 1
        for chunk in _evened(chunks):
            self.writer.write_lines(chunk, count := chunk.count(b"\n"), name, line)
            line += count


def _input(task: Task) -> Iterator[tuple[str, int, bytes]]:
    """The task's lines in runs, each with its file's path and a number that tells equal paths apart."""
    spec, position, files = task.spec, 0, 0
    for placed in spans(task) if spec.scan else ():
        files += placed.span.line == 1
        yield placed.span.path, files, bytes(without_mark(placed.span, placed.content))
    for block in spec.blocks:
        if position >= spec.stop or position + block.records <= spec.start:
            position += block.records
            continue
        data = block.read()
        is_text = unpack(data)[0] == "text"
        for span, content in contents_of(data, "text"):
            start, stop = spec.start - position, spec.stop - position
            position += span.records
            # Only in text is each record surely one line. Any other span goes whole to one task.
            if stop <= 0 or start >= (span.records if is_text else 1):
                continue
            lines = bytes(without_mark(span, content))
            if is_text and (start > 0 or stop < span.records):
                # Only a span with notes counts the lines that end at a lone CR.
                each = lines.splitlines(keepends=True) if span.notes else io.BytesIO(lines).readlines()
                lines = b"".join(each[max(0, start) : stop])
            files += bool(span.path) and span.line == 1
            yield span.path, files, lines


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A file may end without a line feed, and so may a span that ends at a CR."""
    held: list[bytes] = []
    for chunk in filter(None, chunks):
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join([*held, chunk[:end]]) if held else chunk[:end]
            held = []
        if end < len(chunk):
            held.append(chunk[end:])
    if held:
        yield b"".join([*held, b"\n"])


def _evened(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut at places that depend on the lines alone, so that a rerun gives the very same blocks."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while end := held.find(b"\n", _PIECE_BYTES) + 1:
            yield bytes(held[:end])
            del held[:end]
    if held:
        yield bytes(held)
