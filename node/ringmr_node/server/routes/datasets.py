"""Routes for datasets."""

import msgspec
from aiohttp import web
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.data.filesystems.files import is_plain_path
from ringmr.errors import BadInput, Conflict, DiskFull, NotFound
from ringmr.model.dataset_files import DatasetFile, Lookup, Present, path_key
from ringmr.model.manifest import (
    Commit,
    DatasetInfo,
    Manifest,
    PutResult,
    check_name,
    file_changed,
    name_taken,
    write_mode,
)
from ringmr_node.connectors.appendable import Appendable
from ringmr_node.connectors.inputs import check_manifest
from ringmr_node.node import Node
from ringmr_node.web.description import ANY_MEDIA, IDEMPOTENCY_KEY, about, described
from ringmr_node.web.requests import NODE, flag, parse, reply, request_id
from ringmr_node.web.streams import FILE, FORMAT, READING, stream
from ringmr_node.web.uploads import READ_OPTIONS, store_body

routes = web.RouteTableDef()
_DATASET = "/datasets/{name:[^/]+}"
_FILES = {"files": about(str, "A glob: only the files whose paths match it.")}


@routes.get("/datasets")
@described({200: list[DatasetInfo]})
async def list_datasets(request: web.Request) -> web.Response:
    """List the datasets."""
    return reply(request, await request.app[NODE].store.datasets.all())


@routes.put(_DATASET)
@described(
    {200: PutResult, 201: PutResult},
    body={ANY_MEDIA: bytes},
    needs_body=False,
    query={
        "filename": about(str, "The file's path in the dataset. Its extension tells the format."),
        "append": about(bool, "Add the file to the dataset, unless that has it under this `filename`."),
        "replace": about(bool, "As `append`, and a file with other content there is replaced."),
        "overwrite": about(bool, "Replace the dataset."),
        "check_text": about(bool, "Refuse text that is not UTF-8 now, and not when a job reads it."),
        **READ_OPTIONS,
    },
    headers=[IDEMPOTENCY_KEY],
    errors=[NotFound, Conflict, DiskFull],
)
async def put_dataset(request: web.Request) -> web.Response:
    """Store the body as a file. A name that exists needs `append` or `overwrite`."""
    node, name = request.app[NODE], check_name(request.match_info["name"])
    replaces, upload_id = flag(request, "replace"), request_id(request)
    mode = write_mode(flag(request, "append"), flag(request, "overwrite"), replaces)
    head = await node.store.datasets.head(name)
    if mode == "create" and head.info and IDEMPOTENCY_KEY not in request.headers:
        raise name_taken(name)  # Better said before the upload, unless this may be a resend.
    path = request.query.get("filename") or (f"{upload_id[:12]}-{name}" if mode == "append" else name)
    if not is_plain_path(path):
        raise BadInput(f"`filename` is a relative path with no '..', not {path!r:.100}")
    with node.store.leases.holding([segment := node.ring.new_id()]):
        manifest = await store_body(request, path, segment, name if mode == "append" and head.info else None)
        # A key that comes again with another file is no resend, and must not be taken for one.
        sent = upload_id, mode, request.query.get("filename"), [file.checksum for file in manifest.files]
        upload = f"{checksum(msgspec.msgpack.encode(sent)):016x}"
        stored = await _commit_file(node, Commit(name, upload, manifest, mode), replaces)
    return reply(request, stored, 200 if head.info else 201)


async def _commit_file(node: Node, commit: Commit, replaces: bool) -> PutResult:
    """A file that comes by HTTP is known by its path alone."""
    (file,), datasets = commit.manifest.files, node.store.datasets
    while True:
        try:
            info = await _commit(node, commit)
        except Conflict:
            present = (await datasets.head(commit.name)).info if commit.mode == "append" else None
            same = (await datasets.lookup(commit.name, [path_key(file.path)])).files if present else []
            if not (present and same) or same == commit.replaces:
                raise
            if same[0].checksum == file.checksum:
                return PutResult.of(present, [], [file.path], [])
            if not replaces:
                raise file_changed(file.path) from None
            commit = replace(commit, replaces=same)
        else:
            return PutResult.of(info, [file.path], [], [each.path for each in commit.replaces])


async def _commit(node: Node, commit: Commit) -> DatasetInfo:
    if commit.mode == "append" and commit.manifest.blocks:
        await Appendable(node.store, node.workers).check(commit.name, commit.manifest, bool(commit.replaces))
    return await node.store.datasets.commit(commit)


async def _manifest(request: web.Request) -> Manifest:
    return await request.app[NODE].store.datasets.manifest(
        request.match_info["name"], request.query.get("files")
    )


@routes.get(_DATASET)
@described({200: FILE}, query=FORMAT | _FILES, errors=READING)
async def get_dataset(request: web.Request) -> web.StreamResponse:
    """Stream the dataset."""
    return await stream(request, await _manifest(request), f"dataset {request.match_info['name']!r}")


@routes.delete(_DATASET)
@described(
    {200: list[DatasetFile], 204: None}, query=_FILES, headers=[IDEMPOTENCY_KEY], errors=[NotFound, DiskFull]
)
async def delete_dataset(request: web.Request) -> web.Response:
    """Remove the dataset. With `files`, remove only those, and list them."""
    datasets, name = request.app[NODE].store.datasets, request.match_info["name"]
    if "files" in request.query:
        return reply(request, await datasets.remove_files(name, request.query["files"], request_id(request)))
    if unknown := request.query.keys() - {"files"}:  # A slip must not remove everything.
        raise BadInput(f"there is no parameter {min(unknown)!r:.40}; to remove some files, give `files`")
    await datasets.remove(name, request_id(request))
    return web.Response(status=204)


@routes.get(f"{_DATASET}/files")
@described({200: list[DatasetFile]}, query=_FILES, errors=[NotFound])
async def list_files(request: web.Request) -> web.Response:
    """List the dataset's files in order, with their records and bytes."""
    datasets = request.app[NODE].store.datasets
    return reply(request, await datasets.files(request.match_info["name"], request.query.get("files")))


@routes.post(f"{_DATASET}/lookup")
@described({200: Present}, body=Lookup, errors=[NotFound])
async def look_up_files(request: web.Request) -> web.Response:
    """The dataset's columns and those of its files that have these keys, for a client that is to append."""
    keys = (await parse(request, Lookup)).keys
    return reply(request, await request.app[NODE].store.datasets.lookup(request.match_info["name"], keys))


@routes.get(f"{_DATASET}/manifest")
@described({200: Manifest}, query=_FILES, errors=[NotFound])
async def get_manifest(request: web.Request) -> web.Response:
    """The dataset's blocks and files."""
    return reply(request, await _manifest(request))


@routes.post(f"{_DATASET}/manifest")
@described({200: DatasetInfo}, body=Commit, errors=[NotFound, Conflict, DiskFull])
async def commit_manifest(request: web.Request) -> web.Response:
    """Give a name to blocks that the client has stored."""
    commit = replace(await parse(request, Commit), name=request.match_info["name"])
    check_manifest(commit.manifest)
    return reply(request, await _commit(request.app[NODE], commit))
