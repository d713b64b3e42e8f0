"""Turning paths and `storage_options` into paths that are free of secrets, and an `Access` that has them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from ringmr.data.filesystems.aws_settings import resolved
from ringmr.errors import BadInput
from ringmr.model.files import Access, Credentials
from ringmr.urls import is_url, shown, user_of

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
StorageOptions = Mapping[str, Any]
Kind = Literal["local", "s3", "http", "fsspec"]

_KINDS: dict[str, Kind] = {"file": "local", "s3": "s3", "s3a": "s3", "http": "http", "https": "http"}
_GROUPS = "client_kwargs", "config_kwargs", "s3"  # Where s3fs wants some of the options.
_ALIASES = {
    "aws_access_key_id": "key",
    "aws_secret_access_key": "secret",
    "aws_session_token": "token",
    "region_name": "region",
}


class _Options(msgspec.Struct):
    anon: bool = False
    key: str = ""
    secret: str = ""
    token: str = ""
    endpoint_url: str = ""
    profile: str = ""
    region: str = ""
    addressing_style: str = ""
    requester_pays: bool = False
    verify: bool | str = True
    headers: dict[str, str] = {}


def kind_of(path: str) -> Kind:
    return _KINDS.get(path.partition(":")[0].lower(), "fsspec") if is_url(path) else "local"


def access_for(
    paths: Paths, storage_options: StorageOptions | None = None, *, resolve: bool = True
) -> tuple[list[str], Access]:
    """With `resolve`, this machine's AWS settings fill in what the options leave out. Without it, those of
    each process that uses the access do, and the call neither blocks nor imports anything."""
    given = [
        _as_path(os.fspath(each)) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
    if not isinstance(storage_options, Mapping | None):
        raise BadInput("storage_options must map names to values")
    options, kinds = dict(storage_options or {}), set(map(kind_of, given))
    if options and "fsspec" in kinds and kinds & {"s3", "http"}:
        raise BadInput("these URLs' schemes take different storage options; read them separately")
    access = _for_fsspec(options) if "fsspec" in kinds else _from_options(options)
    public = list(map(_without_secrets, given))
    urls: dict[str, str] = {}
    for name, url in zip(public, given, strict=True):
        if urls.setdefault(name, url) != url:
            raise BadInput(f"two URLs would both be named {name!r}; store them separately")
    access = replace(access, urls={name: url for name, url in urls.items() if name != url})
    if resolve and "s3" in kinds:
        access = resolved(access)
    return public, _with_authorities(access) if resolve and access.ca_file else access


def _with_authorities(access: Access) -> Access:
    """The nodes need not have the file."""
    try:
        return replace(access, ca_file="", ca_pem=Path(access.ca_file).read_text("ascii", "ignore"))
    except OSError as error:
        raise BadInput(f"cannot read the certificates in {access.ca_file}: {error.strerror}") from None


def _as_path(pattern: str) -> str:
    url = re.match(r"file://[^/]*", pattern, re.IGNORECASE)
    return unquote(pattern[url.end() :], errors="surrogateescape") if url else pattern


def _without_secrets(path: str) -> str:
    match kind_of(path):
        case "http":
            return shown(path)
        case "fsspec":
            return "::".join(map(shown, path.split("::")))  # A chain of URLs.
        case "s3" if user_of(path) is not None:
            raise BadInput(f"give the credentials for {shown(path)} in storage_options, not in the URL")
        case "local" if re.match(r"(?i:https?):/", path) and not os.path.exists(path):
            raise BadInput(
                f"there is no file or folder {shown(path)!r}; give a URL as a string, not as a Path"
            )
    return path


def _for_fsspec(options: dict[str, Any]) -> Access:
    """Only the scheme's own library knows its options."""
    try:
        return Access(fsspec_options=msgspec.msgpack.encode(options))
    except TypeError:
        raise BadInput("storage_options may hold only text, numbers, booleans, lists and dicts") from None


def _flattened(options: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if name in _GROUPS and isinstance(value, Mapping):
            yield from _flattened(value)
        elif value is not None:
            yield _ALIASES.get(name, name), os.fspath(value) if isinstance(value, os.PathLike) else value


def _from_options(given: Mapping[str, Any]) -> Access:
    flat: dict[str, Any] = {}
    for name, value in _flattened(given):
        if name not in _Options.__struct_fields__:
            names = ", ".join([*_Options.__struct_fields__, "client_kwargs"])
            raise BadInput(f"there is no storage option {name!r:.40}; choose from {names}")
        if flat.setdefault(name, value) != value:
            raise BadInput(f"the storage option {name!r} is given twice, with different values")
    try:
        options = msgspec.convert(flat, _Options, strict=False)  # The command line has only text.
    except msgspec.ValidationError as error:
        raise BadInput(f"a storage option has the wrong type: {error}") from None
    if bool(options.key) != bool(options.secret) or (options.token and not options.key):
        raise BadInput("the storage options `key` and `secret` go together, and `token` needs both")
    if options.addressing_style not in ("", "auto", "path", "virtual"):
        raise BadInput("the storage option `addressing_style` is 'auto', 'path' or 'virtual'")
    verify = {"true": True, "false": False}.get(str(options.verify).lower(), options.verify)
    is_signed = options.key and not options.anon
    return Access(
        endpoint=options.endpoint_url,
        region=options.region,
        anon=options.anon,
        credentials=Credentials(options.key, options.secret, options.token) if is_signed else None,
        profile=options.profile,
        addressing_style=options.addressing_style,
        requester_pays=options.requester_pays,
        verify=verify is not False,
        ca_file=verify if isinstance(verify, str) else "",
        headers=options.headers,
    )
