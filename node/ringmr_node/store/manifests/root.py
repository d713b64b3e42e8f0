"""The root of a manifest, and the changes to it that need no page. Pure."""

from collections.abc import Iterable
from functools import reduce

import msgspec
from msgspec import field
from msgspec.structs import replace

from ringmr.data.formats.options import format_of
from ringmr.model.dataset_files import partitions_in
from ringmr.model.manifest import WITHOUT_SCHEMA, Block, Manifest, StoredFile, segments_of, stored_names
from ringmr.model.schema import Schema, merged, schema_id
from ringmr_node.store.manifests.pages import held_pages


class Root(Manifest, frozen=True):
    """Its format and schema are the whole dataset's, and its files and blocks are the tail.

    A manifest that `ringmr 1` stored decodes as a root with a long tail, which the next append seals.
    """

    pages: list[tuple[int, str]] = field(default_factory=list)  # Each with its height above the leaves.
    index: str = ""  # The top page of the index, which has every file but those of the tail and `unindexed`.
    edition: str = ""  # New with every change but an append, so a writer sees whether only those came since.
    is_thinned: bool = False  # Whether the tail's segments have blocks that the dataset no longer needs.
    # A job that rewrote the dataset has absorbed its files. They stay in the index while its output does.
    absorber: str = ""
    unindexed: list[StoredFile] = field(default_factory=list)
    partitions: tuple[str, ...] = ()  # The `name` of each folder `name=value` that its files have been in.
    patience: int = 1  # The tail may be so many times as long, since a removal could not keep up with seals.

    @property
    def is_empty(self) -> bool:
        return not (self.pages or self.files)

    @property
    def is_paged(self) -> bool:
        """Whether pages must be read to know all its blocks."""
        return bool(self.pages) or any(block.listed for block in self.blocks)

    @property
    def holds(self) -> list[str]:
        pages = held_pages([*(name for _, name in self.pages), self.index])
        return pages + holds_of(self.blocks, self.is_thinned)


def holds_of(blocks: list[Block], is_thinned: bool) -> list[str]:
    """A job's output is removed whole or not at all, so its indirect blocks keep all of its segment."""
    if not is_thinned:
        return segments_of(blocks)
    whole = segments_of([block for block in blocks if block.listed])
    return whole + stored_names(block for block in blocks if not block.listed)


def root_of(manifest: Manifest, edition: str) -> Root:
    """If it is a Root already, it keeps what only a Root has."""
    root = Root(**msgspec.structs.asdict(manifest))
    partitions = tuple(sorted(partitions_in(root.files).union(root.partitions)))
    return replace(root, edition=edition, partitions=partitions)


def labelled(manifest: Manifest, output: str) -> Manifest:
    """With a format and columns for each file. Blocks that belong to no file become one named `output`."""
    files, schemas = list(manifest.files), dict(manifest.schemas)
    rest = manifest.records - sum(file.records for file in files)
    if rest > 0 or (manifest.blocks and not files):
        size = sum(block.size for block in manifest.blocks) - sum(file.size for file in files)
        files.append(StoredFile(output, max(0, size), 0, records=rest, is_output=True))
    for at, file in enumerate(files):
        if not file.format:
            format = named if (named := format_of(file.path)) in manifest.formats else manifest.format
            id = "" if format in WITHOUT_SCHEMA or not manifest.schema else schema_id(manifest.schema)
            files[at] = replace(file, format=format, schema=id)
            schemas |= {id: manifest.schema} if id else {}
    return replace(
        manifest, files=files, schemas=schemas, is_partial=manifest.is_partial or _lacks_columns(files)
    )


def _lacks_columns(files: list[StoredFile]) -> bool:
    return any(file.is_output and not file.schema for file in files)


def extended(root: Root, more: Manifest) -> Root:
    if root.is_empty:
        root = replace(root, format=more.format, schema={}, is_partial=False)
    return replace(
        root,
        format="+".join(sorted(root.formats | more.formats)) if more.blocks else root.format,
        blocks=root.blocks + more.blocks,
        files=root.files + more.files,
        schema=merged(root.schema, more.schema),
        bounds=root.bounds | more.bounds,
        schemas=root.schemas | more.schemas,
        is_partial=root.is_partial or more.is_partial,
        partitions=tuple(sorted(partitions_in(more.files).union(root.partitions))),
    )


def joined(root: Root, parts: Iterable[Manifest]) -> Manifest:
    whole = Manifest(root.format, [], [], root.schema, {}, {}, root.is_partial)
    for part in (*parts, root):
        whole.blocks.extend(part.blocks)
        whole.files.extend(part.files)
        whole.bounds.update(part.bounds)
        whole.schemas.update(part.schemas)
    return whole


def part_of(whole: Manifest, blocks: list[Block], files: list[StoredFile]) -> Manifest:
    """With their bounds and their columns."""
    bounds = {block.name: whole.bounds[block.name] for block in blocks if block.name in whole.bounds}
    schemas = {file.schema: whole.schemas[file.schema] for file in files if file.schema}
    return Manifest("", blocks, files, {}, bounds, schemas)


def summed_up(part: Manifest, whole: Manifest) -> Manifest:
    """With the format and the columns that its own files give it. With none, those of `whole` stay."""
    if not (files := [file for file in part.files if file.size] or part.files):
        return replace(part, format=whole.format, schema=whole.schema)
    formats = {format for file in files for format in file.format.split("+")}
    schema: Schema = reduce(merged, part.schemas.values(), {})
    return replace(part, format="+".join(sorted(formats)), schema=schema, is_partial=_lacks_columns(files))


def absorbing(old: Root, new: Root, output: str) -> Root:
    """For the output of a job that read the dataset and replaces it.

    An append must go on skipping the files that the job read, and typing its CSV columns as theirs were.
    """
    files = old.unindexed + [file for file in old.files if not file.is_output]
    schema, new = new.schema or old.schema, replace(new, partitions=old.partitions)
    return replace(
        new, schema=schema, is_partial=not new.schema, index=old.index, absorber=output, unindexed=files
    )
