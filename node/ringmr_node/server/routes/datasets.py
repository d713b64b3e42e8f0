"""Routes for datasets."""

import msgspec
from aiohttp import web
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.data.filesystems.files import is_plain_path
from ringmr.errors import BadInput, Conflict, DiskFull, NotFound
from ringmr.model.manifest import (
    Commit,
    DatasetInfo,
    Manifest,
    PutResult,
    check_name,
    has_file,
    name_taken,
    write_mode,
)
from ringmr_node.connectors.inputs import check_manifest
from ringmr_node.web.description import ANY_MEDIA, IDEMPOTENCY_KEY, about, described
from ringmr_node.web.requests import NODE, flag, parse, reply, request_id
from ringmr_node.web.streams import FILE, FORMAT, READING, stream
from ringmr_node.web.uploads import READ_OPTIONS, store_body

routes = web.RouteTableDef()
_DATASET = "/datasets/{name:[^/]+}"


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
        "overwrite": about(bool, "Replace the dataset."),
        **READ_OPTIONS,
    },
    headers=[IDEMPOTENCY_KEY],
    errors=[NotFound, Conflict, DiskFull],
)
async def put_dataset(request: web.Request) -> web.Response:
    """Store the body as a file. A name that exists needs `append` or `overwrite`."""
    node, name = request.app[NODE], check_name(request.match_info["name"])
    mode, upload_id = write_mode(flag(request, "append"), flag(request, "overwrite")), request_id(request)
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
        try:
            info = await node.store.datasets.commit(Commit(name, upload, manifest, mode))
            stored = PutResult.of(info, [path], [])
        except Conflict:
            present = (await node.store.datasets.head(name)).info if mode == "append" else None
            if not (present and has_file(await node.store.datasets.manifest(name), manifest.files[0])):
                raise
            stored = PutResult.of(present, [], [path])
    return reply(request, stored, 200 if head.info else 201)


@routes.get(_DATASET)
@described({200: FILE}, query=FORMAT, errors=READING)
async def get_dataset(request: web.Request) -> web.StreamResponse:
    """Stream the dataset."""
    name = request.match_info["name"]
    return await stream(request, await request.app[NODE].store.datasets.manifest(name), f"dataset {name!r}")


@routes.delete(_DATASET)
@described({204: None}, headers=[IDEMPOTENCY_KEY], errors=[NotFound])
async def delete_dataset(request: web.Request) -> web.Response:
    """Remove the dataset."""
    await request.app[NODE].store.datasets.remove(request.match_info["name"], request_id(request))
    return web.Response(status=204)


@routes.get(f"{_DATASET}/manifest")
@described({200: Manifest}, errors=[NotFound])
async def get_manifest(request: web.Request) -> web.Response:
    """The dataset's blocks and files."""
    return reply(request, await request.app[NODE].store.datasets.manifest(request.match_info["name"]))


@routes.post(f"{_DATASET}/manifest")
@described({200: DatasetInfo}, body=Commit, errors=[NotFound, Conflict, DiskFull])
async def commit_manifest(request: web.Request) -> web.Response:
    """Give a name to blocks that the client has stored."""
    commit = replace(await parse(request, Commit), name=request.match_info["name"])
    check_manifest(commit.manifest)
    return reply(request, await request.app[NODE].store.datasets.commit(commit))
