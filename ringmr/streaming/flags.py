"""Reading the command line of Hadoop Streaming."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.shipping.bundling import Bundler
from ringmr.streaming.request import Programs
from ringmr.streaming.settings import NEWER_NAMES, Settings

_SINGLE = ("-output", "-mapper", "-combiner", "-reducer")
_REPEATED = ("-input", "-file", "-files", "-archives", "-cmdenv", "-D")
_SETTINGS = {"-numReduceTasks": "mapreduce.job.reduces", "-partitioner": "mapreduce.job.partitioner.class"}
_FORMATS = {"-inputformat": "TextInputFormat", "-outputformat": "TextOutputFormat", "-io": "text"}
_ALIASES = {"-jobconf": "-D", "-cacheFile": "-files", "-cacheArchive": "-archives"}
_SCRIPT_BYTES_MAX = 1 << 20  # A larger file that a command names travels only with -file.


class Flags(NamedTuple):
    inputs: list[str]
    output: str
    programs: Programs


def _pairs(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    words, flag = iter(arguments), ""
    for word in words:
        if not word.startswith("-"):
            if flag not in ("-input", "-file"):  # These take what a shell makes of a glob.
                raise BadInput(f"{word!r:.80} follows no flag; put a command with arguments in quotes")
            yield flag, word
        elif word.startswith("-D") and word != "-D":
            yield (flag := "-D"), word[2:]
        elif word != "-verbose":
            flag = word.removeprefix("-") if word.startswith("--") else word
            flag = _ALIASES.get(flag, flag)
            if flag not in (*_SINGLE, *_REPEATED, *_SETTINGS, *_FORMATS):
                raise BadInput(f"the flag {word:.80} is not supported; see `ringmr stream --help`")
            if (value := next(words, None)) is None:
                raise BadInput(f"the flag {word} needs a value")
            yield flag, value


def _assignment(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise BadInput(f"{flag} takes NAME=VALUE, not {text!r:.80}")
    return name, value


def local_path(given: str) -> str:
    return given.removeprefix("file://")


def parse(arguments: Sequence[str]) -> Flags:
    given: dict[str, list[str]] = defaultdict(list)
    for flag, value in _pairs(arguments):
        if any("\ud800" <= character <= "\udfff" for character in value):
            raise BadInput(f"the value of {flag} is not UTF-8 text")
        if flag in _FORMATS and value.rpartition(".")[2] != _FORMATS[flag]:
            raise BadInput(f"{flag} {value:.200} is not supported; only {_FORMATS[flag]} is")
        if flag not in _REPEATED and given[flag]:
            raise BadInput(f"the flag {flag} is given twice")
        given[flag].append(value)
    for flag in ("-input", "-output"):
        if not (given[flag] and all(given[flag])):
            raise BadInput(f"the flag {flag} is required")
    settings = {
        NEWER_NAMES.get(name, name): value for name, value in (_assignment("-D", d) for d in given["-D"])
    }
    settings |= {name: given[flag][0] for flag, name in _SETTINGS.items() if given[flag]}
    mapper, combiner, reducer = (next(iter(given[flag]), None) for flag in _SINGLE[1:])
    environment = dict(_assignment("-cmdenv", each) for each in given["-cmdenv"])
    programs = Programs(mapper, combiner, reducer, settings, environment)
    inputs = [
        part
        for each in given["-input"]
        for part in ([each] if os.path.exists(each) else _paths_in(each))
        if part
    ]
    return Flags(inputs, given["-output"][0], replace(programs, bundle=_bundle(given, Settings(programs))))


def _paths_in(listed: str) -> list[str]:
    """A comma separates paths, unless it is within braces."""
    paths: list[str] = []
    for piece in listed.split(","):
        if paths and paths[-1].count("{") > paths[-1].count("}"):
            paths[-1] += f",{piece}"
        else:
            paths.append(piece)
    return paths


def _bundle(given: dict[str, list[str]], settings: Settings) -> bytes:
    bundler = Bundler()
    for path in given["-file"]:
        bundler.add(local_path(path))
    for flag in ("-files", "-archives"):
        for entry in (entry for each in given[flag] for entry in each.split(",")):
            path, _, name = local_path(entry).partition("#")
            bundler.add(path, name, is_archive=flag == "-archives")
    named = set(bundler.bundle().members)
    for command in (settings.mapper, settings.combiner, settings.reducer):
        for word in command.split() if isinstance(command, str) else command or ():
            # Hadoop's local mode runs in the user's folder, so such a script needs no -file there.
            name = os.path.normpath(word)
            is_nearby = os.path.isfile(word) and Path(name).parts[0] not in ("/", "..")
            if is_nearby and name not in named and os.path.getsize(word) <= _SCRIPT_BYTES_MAX:
                bundler.add(word, name)
    bundle = bundler.bundle()
    members = {name: replace(member, executable=True) for name, member in bundle.members.items()}
    return replace(bundle, members=members).encode()
