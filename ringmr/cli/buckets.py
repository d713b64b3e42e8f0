"""`ringmr bucket`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import ringmr
from ringmr.cli.display import counted, json_option, print_json, print_table, say, size_text
from ringmr.cli.read_options import reading_options
from ringmr.errors import BadInput, NotFound

if TYPE_CHECKING:
    from ringmr.client.sync.bucket import Bucket

_Function = Callable[..., None]


@click.group()
def bucket() -> None:
    """Read and write keys. Jobs take bucket:NAME as their input or output."""


def _subcommand(function: _Function) -> None:
    """Leaves no Command in the module, where it would be taken for one of `ringmr` itself."""
    bucket.command(function.__name__)(function)


def _range_options(function: _Function) -> _Function:
    function = click.option("--end", help="Stop before this key.")(function)
    function = click.option("--start", default="", help="Begin at this key.")(function)
    return click.option("--prefix", default="", help="Only keys that begin so.")(function)


@contextmanager
def _opened(name: str) -> Iterator["Bucket"]:
    with ringmr.connect() as ring:
        yield ring.bucket(name)


@_subcommand
@json_option
def ls(as_json: bool) -> None:
    """List the buckets."""
    with ringmr.connect() as ring:
        found = ring.buckets()
    if as_json:
        return print_json(found)
    print_table(["NAME", "KEYS", "SIZE"], [(each.name, each.keys, size_text(each.size)) for each in found])


@_subcommand
@click.argument("name")
@click.argument("key")
@click.argument("value", required=False)
@click.option("--json", "as_json", is_flag=True, help="The value is JSON.")
@click.option("--type", "content_type", help="Its content type. The default is text, or bytes for stdin.")
@click.option("--if-match", metavar="ETAG", help="Only if the key still has this ETag.")
@click.option("--if-absent", is_flag=True, help="Only if the key does not exist.")
def put(
    name: str, key: str, value: str | None, as_json: bool, content_type: str | None, **conditions: Any
) -> None:
    """Store VALUE, or else stdin, and print its ETag."""
    from ringmr.data.encoding.items import BINARY, JSON, TEXT
    from ringmr.model.buckets import VALUE_BYTES_MAX

    body = (
        sys.stdin.buffer.read(VALUE_BYTES_MAX + 1)
        if value is None
        else value.encode(errors="surrogateescape")
    )
    content_type = content_type or (JSON if as_json else BINARY if value is None else TEXT)
    with _opened(name) as opened:
        click.echo(opened.put(key, body, content_type=content_type, **conditions))


@_subcommand
@click.argument("name")
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each key, with its ETag.")
def get(name: str, keys: tuple[str, ...], as_json: bool) -> None:
    """Print a value as it is stored."""
    from ringmr.data.encoding.item_lines import lines_for

    if len(keys) > 1 and not as_json:
        raise BadInput("add --json to get several keys")
    with _opened(name) as opened:
        items = opened.get_items(keys)
    if as_json:
        sys.stdout.buffer.write(lines_for(items))
    elif (body := items[0].body) is None:
        raise NotFound(f"there is no key {keys[0]!r:.200} in the bucket {name!r}")
    else:
        sys.stdout.buffer.write(body + b"\n" if sys.stdout.isatty() else body)


@_subcommand
@click.argument("name")
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
@click.option("--if-match", metavar="ETAG", help="Only if the key still has this ETag.")
def rm(name: str, keys: tuple[str, ...], if_match: str | None) -> None:
    """Delete keys."""
    with _opened(name) as opened:
        for key in keys:
            opened.delete(key, if_match=if_match)


@_subcommand
@click.argument("name")
@_range_options
@click.option("--json", "as_json", is_flag=True, help="Print each key as a JSON string.")
def keys(name: str, as_json: bool, **chosen: Any) -> None:
    """List keys in order."""
    from ringmr.data.encoding.text import text_field, to_json

    with _opened(name) as opened:
        lines = map(to_json if as_json else lambda key: text_field(key).encode(), opened.keys(**chosen))
        sys.stdout.buffer.writelines(line + b"\n" for line in lines)


@_subcommand
@click.argument("name")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--key", metavar="FIELD", help="The field that has each record's key.")
@reading_options
def load(name: str, paths: tuple[str, ...], **options: Any) -> None:
    """Store the records of JSON Lines or CSV files by --key, or the lines of an export."""
    with _opened(name) as opened:
        count = opened.load(paths, **options)
        say(f"{name}: {counted(count, 'record')} written; it has {counted(opened.info().keys, 'key')}")


@_subcommand
@click.argument("name")
@_range_options
def export(name: str, **chosen: Any) -> None:
    """Print keys with their values as JSON Lines, which `load` reads back."""
    from ringmr.data.encoding.item_lines import lines_for
    from ringmr.model.buckets import Selection

    with _opened(name) as opened:
        sys.stdout.buffer.writelines(map(lines_for, opened.pages(Selection(**chosen), with_values=True)))


@_subcommand
@click.argument("name")
def drop(name: str) -> None:
    """Remove a bucket with all its keys."""
    with _opened(name) as opened:
        opened.drop()
