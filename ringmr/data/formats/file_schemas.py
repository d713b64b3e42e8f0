"""The format and the columns of each file of an upload, so that a dataset's own follow when files go."""

from collections.abc import Iterator

from msgspec.structs import replace

from ringmr.data.encoding.blocks import Packed, Span, unpack
from ringmr.data.formats.cutting import Cut
from ringmr.data.formats.json_rows import JSON_ROWS, decode_notes
from ringmr.data.formats.options import format_of
from ringmr.model.manifest import Manifest
from ringmr.model.schema import Schema, merged, schema_id


def _declared(encoding: str, span: Span, content: memoryview) -> Schema:
    if encoding not in ("csv", "arrow"):
        return decode_notes(span.notes).types if encoding == JSON_ROWS else {}
    from ringmr.data.formats.tables import span_schema

    return span_schema(encoding, span, content)


class SchemasByFile:
    """A cut that notes the columns of the spans which pass through it."""

    def __init__(self, cut: Cut, files: int) -> None:
        self.format, self.files, self.schema = cut.format, cut.files, cut.schema
        self.size = cut.size
        self._cut = cut
        self._has_several = files > 1
        self._by_path: dict[str, Schema] = {}

    def __iter__(self) -> Iterator[Packed]:
        for packed in self._cut:
            encoding, spans = unpack(packed.data) if self._has_several else ("", [])
            for span, content in spans:
                if own := _declared(encoding, span, content):
                    self._by_path[span.path] = merged(self._by_path.get(span.path, {}), own)
            yield packed
        self.format, self.files, self.schema = self._cut.format, self._cut.files, self._cut.schema

    def labelled(self, manifest: Manifest, format: str | None) -> Manifest:
        files, schemas = [], {}
        for file in manifest.files:
            schema = self._by_path.get(file.path) if self._has_several else manifest.schema
            if id := schema_id(schema) if schema else "":
                schemas[id] = schema or {}
            own = format_of(file.path, format) if len(manifest.formats) > 1 else manifest.format
            files.append(replace(file, format=own, schema=id))
        return replace(manifest, files=files, schemas=schemas)
