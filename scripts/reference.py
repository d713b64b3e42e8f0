"""Writes docs/api.md from the docstrings, and docs/commands.md from the commands' help."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import ringmr
from ringmr.cli import ringmr as command_line
from ringmr.client.options import JobOptions, declared
from ringmr.client.sync.bucket import Bucket, Views
from ringmr.client.sync.sql import Result

DOCS = Path(__file__).parent.parent / "docs"
FUNCTIONS = ringmr.connect, ringmr.local, ringmr.run_inline, ringmr.count
CLASSES = (
    ringmr.Ring,
    ringmr.Dataset,
    ringmr.Job,
    Result,
    Bucket,
    Views,
    ringmr.Executor,
    ringmr.Broadcast,
    ringmr.Folder,
)
# Public to ringmr's other modules only.
INTERNAL = {"blocks", "find", "get_items", "has", "manifest", "of", "pages", "put_items", "upload"}

API = """# Python API

`scripts/reference.py` generates this page from the docstrings, which `help()` shows too.
[Concepts](concepts.md) defines the terms. The asyncio client, from `ringmr.aio.connect()`, has the same
classes and methods: await those that talk to the ring, and use `async for` on those that stream."""
OPTIONS = """## Options of a job

These are the `**options` of `Ring.submit`, and of every action of a Dataset."""
READING = "[Formats](formats.md#options) and [Data](data.md) describe the options for `**reading` files: {}."
COMMANDS = """# Commands

`scripts/reference.py` generates this page from what `ringmr COMMAND --help` prints. Commands find the ring
by the [settings](operating.md#settings) `RINGMR_URL` and `RINGMR_TOKEN`, or else on this machine."""


def text_of(member: Any) -> str:
    """Without the list of options, which the page gives once."""
    if not (text := inspect.getdoc(member)):
        raise SystemExit(f"{member!r} has no docstring")
    return text.partition("\n\nOptions:")[0]


def signature_of(member: Any) -> str:
    """As it is written, with `**options` in one piece, and with no types."""
    while hasattr(member, "__wrapped__"):
        member = member.__wrapped__
    bare = type(member)(member.__code__, {}, None, member.__defaults__, member.__closure__)
    bare.__kwdefaults__ = member.__kwdefaults__
    return re.sub(r"(?<=\()self(, /)?(, )?", "", str(inspect.signature(bare)))


def entry(name: str, member: Any) -> str:
    signature = signature_of(member) if inspect.isfunction(member) else ""
    return f"**`{name}{signature}`**\n\n{text_of(member)}"


def class_section(kind: type, earlier: tuple[type, ...]) -> Iterator[str]:
    yield f"## {kind.__name__}\n\n{text_of(kind)}"
    bases = [base for base in kind.__mro__[:-1] if base not in earlier]
    members = {name: each for base in reversed(bases) for name, each in vars(base).items()}
    for name, member in members.items():
        is_public = not name.startswith("_") and name not in INTERNAL
        if is_public and (inspect.isfunction(member) or isinstance(member, property)):
            yield entry(f"{kind.__name__}.{name}", member)


def table(head: tuple[str, ...], rows: Iterator[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def api() -> Iterator[str]:
    yield API
    yield "## Functions"
    yield from (entry(f"ringmr.{each.__name__}", each) for each in FUNCTIONS)
    yield f"**`ringmr.params`**\n\n{text_of(ringmr.params)}"
    for at, kind in enumerate(CLASSES):
        yield from class_section(kind, CLASSES[:at])
    yield OPTIONS
    options = [(name, option) for name, (_, option) in declared(JobOptions).items()]
    rows = ((f"`{name}`", f"`{each.default!r}`", each.meaning) for name, each in options if each.meaning)
    yield table(("Option", "Default", "Meaning"), rows)
    yield READING.format(", ".join(f"`{name}`" for name, each in options if not each.meaning))
    yield "## Errors"
    errors = [each for name in ringmr.__all__ if inspect.isclass(each := getattr(ringmr, name))]
    rows = (
        (f"`ringmr.{each.__name__}`", f"`{each.__base__.__name__}`", text_of(each))
        for each in errors
        if issubclass(each, Exception) and each.__base__
    )
    yield table(("Error", "Is a", "Meaning"), rows)


def command_sections(group: click.Group, parent: click.Context) -> Iterator[str]:
    for name, command in sorted(group.commands.items()):
        context = click.Context(command, parent, name, terminal_width=110, help_option_names=[])
        if isinstance(command, click.Group):
            yield from command_sections(command, context)
        elif not command.hidden:
            yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"


def pages() -> dict[str, str]:
    commands = [COMMANDS, *command_sections(command_line, click.Context(command_line, info_name="ringmr"))]
    return {"api.md": "\n\n".join(api()) + "\n", "commands.md": "\n\n".join(commands) + "\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text)
