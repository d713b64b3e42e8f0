"""`ringmr run --inline`: a job in this process, where breakpoints and profilers work."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, cast

import ringmr
from ringmr.cli.display import print_blocks, say, say_set_aside
from ringmr.cli.inputs import is_named
from ringmr.errors import BadInput

if TYPE_CHECKING:
    from ringmr.data.formats.batches import Batch
    from ringmr.data.formats.options import ReadOptions
    from ringmr.model.submission import Code

_OWN_OPTIONS = ("file", "builtin", "include", "files", "params", "sort", "cpus", "gpus", "env")
_CALL_OPTIONS = ("concurrency", "rate", "retries", "max_errors")
_NO_MATTER = ("compile",)  # The answer is the same.


def run_here(inputs: tuple[str, ...], as_json: bool, options: dict[str, Any]) -> None:
    from ringmr.data.formats.options import ReadOptions
    from ringmr.inline import run_code, variables_set
    from ringmr.model.variables import Mask

    reading = {name: options[name] for name in ReadOptions.__optional_keys__ if name in options}
    for name, value in options.items():
        if value and name not in (*_OWN_OPTIONS, *_CALL_OPTIONS, *_NO_MATTER, *reading):
            raise BadInput(f"--{name.replace('_', '-')} needs a ring, so it does not go with --inline")
    code = _code(options)
    readers = [
        reader
        for are_named, run in groupby(inputs, is_named)
        for reader in (map(_named, run) if are_named else [_files(list(run), cast("ReadOptions", reading))])
    ]
    records = partial(_singly, readers)
    with variables_set(options["env"]):
        pairs, counters, bad_records = run_code(code, records, {"sort": options["sort"]}, as_stored=True)
    print_blocks(_blocks(pairs), as_json)
    for name, amount in sorted(counters.items()):
        say(f"{name}: {amount:,}")
    for bad in bad_records:
        say_set_aside(Mask(options["env"].values()).failure(bad))


def _code(options: dict[str, Any]) -> "Code":
    from msgspec.structs import replace

    from ringmr.model.submission import Code
    from ringmr.shipping.bundling import Bundler, bundle_for
    from ringmr.shipping.code import builtin_source, code_of_file, environment_of
    from ringmr.shipping.environments import restart_with

    extras = options["include"], options["files"], ()
    if name := options.get("builtin"):
        code = Code(builtin_source(name), f"{name}.py", bundle=bundle_for(Bundler(), *extras).encode())
    else:
        code = code_of_file(options["file"], *extras)
    restart_with(environment_of(code).requires)
    return replace(code, params=options["params"], **{name: options[name] for name in _CALL_OPTIONS})


def _files(paths: list[str], reading: "ReadOptions") -> Callable[[], Iterator["Batch"]]:
    from ringmr.data.formats.cutting import FileCut
    from ringmr.data.formats.snapshots.resolving import find_input

    return partial(_read, [block.data for block in FileCut(find_input(paths, reading), reading)])


def _named(given: str) -> Callable[[], Iterator["Batch"]]:
    from ringmr.data.formats.batches import Batch
    from ringmr.model.ranges import range_blocks

    kind, _, name = given.partition(":")
    if kind == "bucket":
        raise BadInput("--inline reads files, datasets, results and ranges, but no bucket")
    if kind == "range":
        count = sum(block.records for block in range_blocks(given))
        return lambda: (Batch(n, range(n, n + 1), [n]) for n in range(count))
    with ringmr.connect() as ring:
        return partial(_read, list(ring.blocks(name) if kind == "dataset" else ring.job(name).blocks()))


def _read(blocks: list[bytes]) -> Iterator["Batch"]:
    from ringmr.data.formats.block_reader import Reader, strictly

    return strictly(chain.from_iterable(map(Reader().read, blocks)))


def _singly(readers: list[Callable[[], Iterator["Batch"]]]) -> Iterator["Batch"]:
    for batch in chain.from_iterable(read() for read in readers):
        for at, (key, value) in enumerate(zip(batch.keys, batch.values, strict=False)):
            keys = batch.keys if isinstance(batch.keys, range) else [key]
            yield batch._replace(keys=keys, values=[value], line=batch.line and batch.line + at)


def _blocks(pairs: list[Any]) -> Iterator[bytes]:
    from ringmr.data.encoding.blocks import Packer
    from ringmr.data.encoding.frames import Columns, encode_bounded

    packer = Packer("pairs")
    for frame, records in encode_bounded(Columns([pair[0] for pair in pairs], [pair[1] for pair in pairs])):
        yield from (block.data for block in packer.add(frame, records))
    yield from (block.data for block in packer.flush())
