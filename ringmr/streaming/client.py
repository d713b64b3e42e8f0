"""Submitting a streaming job, and writing its result as Hadoop would."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ringmr.client.connection import new_id
from ringmr.client.folders import Folder, requested
from ringmr.client.in_place import Caller, with_inputs
from ringmr.client.inputs import Files
from ringmr.client.items import Items
from ringmr.client.job import Job
from ringmr.client.ring import Ring
from ringmr.data.encoding.blocks import Bytes, unpack
from ringmr.data.filesystems.compression import compressing
from ringmr.data.filesystems.local import matches
from ringmr.errors import BadInput, Conflict
from ringmr.model.manifest import check_name
from ringmr.model.submission import Input
from ringmr.streaming.request import Programs, StreamingJob
from ringmr.urls import is_url, shown


def _folder_of(paths: list[Path]) -> str:
    """The one that their files are named from."""
    fixed = [str(path) if path.exists() else re.split(r"[*?[{]", str(path))[0] + "_" for path in paths]
    folders = [each if os.path.isdir(each) else os.path.dirname(each) for each in fixed]
    return os.path.join(os.path.commonpath(list(map(os.path.abspath, folders))), "")


def _prefix_of(given: str) -> str:
    return "" if is_url(given) else f"{given.partition(':')[2]}/"


def _grouped(inputs: list[str | Path]) -> list[list[str | Path]]:
    """Neighbouring paths are one upload, unless they overlap: Hadoop reads a file as often as it is named."""
    groups: list[list[str | Path]] = []
    named, above = set[Path](), set[Path]()
    for given in inputs:
        paths = {Path(each).resolve() for each in matches(str(given))} if isinstance(given, Path) else set()
        parents = {parent for path in paths for parent in path.parents}
        follows_path = bool(groups) and isinstance(given, Path) and isinstance(groups[-1][0], Path)
        if not follows_path or paths & named or paths & above or parents & named:
            groups.append([])
            named, above = set(), set()
        groups[-1].append(given)
        named |= paths
        above |= parents
    return groups


async def submit(
    ring: Ring,
    inputs: list[str | Path],
    programs: Programs,
    out: str | None,
    url: str | None = None,
    in_place: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Job:
    """The output is the dataset `out`, a folder at the `url`, or else the job's own result. Wait for it."""
    resolved: list[Input | Files | Items] = []
    folders: list[str] = []
    for given in _grouped(inputs):
        resolved += await ring.inputs(
            given, format="text", encoding="utf-8", in_place=in_place, storage_options=storage_options
        )
        if isinstance(given[0], Path):
            folders.append("" if Path("-") in given else _folder_of(list(map(Path, given))))
        else:
            folders += map(_prefix_of, map(str, given))
    bundle, attached = await ring.attachments.of_bundle(programs.bundle)
    programs, name = replace(programs, bundle=bundle), out if out is None else check_name(out)
    async with requested(Folder(url, "text", storage_options=storage_options) if url else None) as write:

        async def send(named: list[Input]) -> dict[str, str]:
            request = StreamingJob(named, programs, folders, name, write, tuple(attached))
            return await ring.connection.call("POST", "/streaming", dict[str, str], send=request, once=True)

        reply = await with_inputs(ring.connection, resolved, Caller(waits=True), send)
    return ring.job(reply["id"])


def _write_part(stem: Path, contents: Iterable[Bytes], compression: str) -> None:
    with open(f"{stem}{compression}", "wb") as file:
        part = compressing(file, compression, is_for_hadoop=True) if compression else file
        with closing(part):
            for content in contents:
                part.write(content)


class PartFolder:
    """It appears whole or not at all."""

    def __init__(self, given: str) -> None:
        if re.match(r"\w+://|bucket:", given):
            raise BadInput(
                f"-output is a local folder, an s3:// URL or dataset:NAME, not {shown(given)!r:.200}"
            )
        self._path = Path(os.path.abspath(os.path.expanduser(given)))
        self._refuse_existing()
        nearest = next(parent for parent in self._path.parents if parent.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise BadInput(f"cannot make the output folder in {nearest}")

    def _refuse_existing(self) -> None:
        if os.path.lexists(self._path):
            raise Conflict(f"the output {self._path} already exists")

    def write(self, blocks: Iterable[bytes], parts: int, compression: str = "") -> None:
        """`compression` is an extension."""
        draft = self._path.with_name(f".{self._path.name[:200]}.{new_id()}")
        try:
            draft.mkdir(parents=True)
            unwritten = {f"part-{part:05}" for part in range(max(1, parts))}
            spans = (span for block in blocks for span in unpack(block)[1])
            for name, run in groupby(spans, lambda span: span[0].path or ""):
                unwritten.remove(name)  # A result is in the order of its tasks.
                _write_part(draft / name, (content for _, content in run), compression)
            for name in unwritten:
                _write_part(draft / name, [], compression)
            (draft / "_SUCCESS").touch()
            self._refuse_existing()
            draft.rename(self._path)
        except OSError as error:
            raise BadInput(f"cannot write {self._path}: {error.strerror}") from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)
