"""Whether a job's output and files may share a dataset. They may if a reader gets the same kind of record."""

from collections.abc import Sequence

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import unpack
from ringmr.errors import BadInput
from ringmr.model.manifest import Block, Manifest
from ringmr.model.schema import Schema, fits, widened
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import WorkerCall, Workers

_ROWS, _LINES, _PAIRS, _VALUES = "rows", "lines of text", "(key, value) pairs", "other values"
_BY_TYPE: dict[type, str] = {dict: _ROWS, str: _LINES}
_KINDS = {"text": [_LINES], "file": ["whole files"], "jsonl": [_ROWS, _VALUES], "json": [_ROWS, _VALUES]}


class KindOfPairs(WorkerCall[str], frozen=True):
    """What the elements in a block of a Python job's output are."""

    block: bytes

    def run(self) -> str:
        kinds = set()
        encoding, spans = unpack(self.block)
        if encoding == "arrow":
            return _ROWS
        for _, content in spans:
            try:
                keys, values = frames.decode(content)
            except Exception:  # A class that only the job's own workers can import.
                return "objects of a job's own classes"
            if any(type(key) is not list for key in keys):
                return _PAIRS
            kinds |= {_BY_TYPE.get(kind, _VALUES) for kind in set(map(type, values))}
        return kinds.pop() if len(kinds) == 1 else _VALUES


class BlockSchema(WorkerCall[Schema], frozen=True):
    block: bytes

    def run(self) -> Schema:
        from ringmr.data.formats.tables import schema_of

        return schema_of(self.block)


class Misfit(WorkerCall[str], frozen=True):
    """Why a block's rows do not go with a table's columns. Empty if they do."""

    block: bytes
    schema: Schema

    def run(self) -> str:
        from ringmr.data.formats.tables import schema_of, table_of

        try:
            own = schema_of(self.block)
            for name, kind in own.items():
                if not fits(kind, present := self.schema.get(name, "null")):
                    return f"the column {name!r} is {kind} in the rows, but {present} in the dataset"
            if floats := {name: "double" for name in own if self.schema.get(name) == "double"}:
                table_of(self.block, floats)  # It refuses an integer that would be rounded.
        except Exception as error:  # Or there is a class that only the job's own workers can import.
            return str(error) or repr(error)
        return ""


def kinds_of(formats: set[str]) -> list[str]:
    """Of the records in those formats. Pairs are left out, since they may be anything."""
    return sorted({kind for format in formats - {"pairs"} for kind in _KINDS.get(format, [_ROWS])})


def refusal(name: str, held: Sequence[str], given: Sequence[str]) -> str | None:
    if not (held and given and set(held).isdisjoint(given)):
        return None
    return (
        f"the dataset {name!r} holds {held[-1]}, so {given[-1]} cannot be appended to it; "
        "give the records the same form, or store them under another name"
    )


class Appendable:
    def __init__(self, store: Store, workers: Workers) -> None:
        self._store = store
        self._workers = workers

    async def kinds(self, manifest: Manifest) -> list[str]:
        if manifest.format != "pairs":
            return kinds_of(manifest.formats)
        if not (block := next((block for block in manifest.blocks if block.records), None)):
            return []
        return [await self._workers.call(KindOfPairs(await self._load(block)))]

    async def schema(self, name: str) -> Schema:
        """The types that a dataset declares. JSON and the pairs of Python jobs declare none."""
        root = await self._store.datasets.root(name)
        if not root or root.is_empty or _ROWS not in kinds_of(root.formats - {"json", "jsonl"}):
            return {}
        if root.is_partial or not root.schema:  # Only its blocks have the columns of a query's result.
            whole = await self._store.datasets.manifest(name, compact=True)
            if whole.blocks and all(file.is_output and file.format == "arrow" for file in whole.files[:1]):
                return await self._workers.call(BlockSchema(await self._load(whole.blocks[0])))
        return root.schema

    async def misfit(self, name: str, schema: Schema, more: Manifest) -> str | None:
        """Why these records would change the type of a column, if they would."""
        async for block in self._store.indirect.each(more.blocks if schema else ()):
            if not block.records:
                continue
            if reason := await self._workers.call(Misfit(await self._load(block), schema)):
                return f"nothing was appended to {name!r}, since {reason}"
            if more.format == "arrow":  # All blocks of one query have the same columns.
                break
        return None

    async def _load(self, block: Block) -> bytes:
        return bytes(await self._store.blocks.load(await self._store.indirect.first(block)))

    async def check(self, name: str, more: Manifest, replaces: bool = False) -> None:
        """Before files, pairs or a job's output in that format are appended. Files may join any files.

        They may widen a column, as from integers to floats, but not make it one of mixed values.
        """
        root = await self._store.datasets.root(name)
        if not root or root.is_empty:
            return
        for column, held in root.schema.items() if root.has_schema and not replaces else ():
            kind = more.schema.get(column, "null")
            if held not in ("null", "json") and widened(held, kind) == "json":
                raise BadInput(f"the column {column!r} is {kind} in the files, but {held} in {name!r}")
        if more.files and not root.is_partial:
            return
        if root.format == more.format:
            return
        present = await self._store.datasets.manifest(name, compact=True) if root.format == "pairs" else root
        if reason := refusal(name, await self.kinds(present), await self.kinds(more)):
            raise BadInput(reason)
