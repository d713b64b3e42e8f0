"""The Hadoop settings that change what a streaming job does. Any others only reach its programs."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from ringmr.errors import BadInput
from ringmr.streaming.request import Programs

REDUCES_MAX = 4096
MAPS_MAX = 20_000
SPLIT_BYTES = 128 << 20  # As in Hadoop, so that a script which expects a whole file gets one as often.
TAB = b"\t"

OLDER_NAMES = {
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.job.maps": "mapred.map.tasks",
    "mapreduce.job.name": "mapred.job.name",
    "mapreduce.job.output.key.comparator.class": "mapred.output.key.comparator.class",
    "mapreduce.job.partitioner.class": "mapred.partitioner.class",
    "mapreduce.job.reduces": "mapred.reduce.tasks",
    "mapreduce.input.fileinputformat.split.maxsize": "mapred.max.split.size",
    "mapreduce.input.fileinputformat.split.minsize": "mapred.min.split.size",
    "mapreduce.input.linerecordreader.line.maxlength": "mapred.linerecordreader.maxlength",
    "mapreduce.job.cache.archives": "mapred.cache.archives",
    "mapreduce.job.cache.files": "mapred.cache.files",
    "mapreduce.map.env": "mapred.map.child.env",
    "mapreduce.reduce.env": "mapred.reduce.child.env",
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.output.key.field.separator": "map.output.key.field.separator",
    "mapreduce.output.fileoutputformat.compress": "mapred.output.compress",
    "mapreduce.output.fileoutputformat.compress.codec": "mapred.output.compression.codec",
    "mapreduce.output.textoutputformat.separator": "mapred.textoutputformat.separator",
    "mapreduce.partition.keycomparator.options": "mapred.text.key.comparator.options",
    "mapreduce.partition.keypartitioner.options": "mapred.text.key.partitioner.options",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.task.partition": "mapred.task.partition",
}
NEWER_NAMES = {older: newer for newer, older in OLDER_NAMES.items()}

_CODECS = {
    "BZip2Codec": ".bz2",
    "DefaultCodec": ".deflate",
    "DeflateCodec": ".deflate",
    "GzipCodec": ".gz",
    "Lz4Codec": ".lz4",
    "SnappyCodec": ".snappy",
    "ZStandardCodec": ".zst",
}
# Any other value would change the output in Hadoop, so it cannot be passed over in silence.
_ONLY_VALUES = {
    "aggregate.max.num.unique.values": str((1 << 63) - 1),
    "mapreduce.input.linerecordreader.line.maxlength": str((1 << 31) - 1),
    "mapreduce.job.cache.archives": "",
    "mapreduce.job.cache.files": "",
    "stream.addenvironment": "",
    "stream.combine.streamprocessor": "",
    "stream.map.streamprocessor": "",
    "stream.reduce.streamprocessor": "",
    "stream.stderr.reporter.prefix": "reporter:",
    "stream.io.identifier": "text",
    "stream.map.input": "text",
    "stream.map.input.ignoreKey": "true",
    "stream.map.output": "text",
    "stream.reduce.input": "text",
    "stream.reduce.output": "text",
    "textinputformat.record.delimiter": "\n",
}
# So would any other Java class. The comparator and the partitioner are checked where they are read.
_CLASS_SETTING = re.compile(
    r"(mapred|mapreduce|stream)\.(?!.*(committer|key\.comparator|partitioner)).*\.class"
)
_USUAL_CLASS = re.compile(r"(.*\.)?(Text(\$Comparator|(In|Out)putFormat)?|Identity(Mapper|Reducer))")
_KEY_SPEC = re.compile(
    r"-k ?([1-9]\d{0,5})(?:\.([1-9]\d{0,5}))?([nr]*)(?:,([1-9]\d{0,5})(?:\.(\d{1,6}))?([nr]*))?"
)
_OPERATORS = frozenset(["|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1", ">&2", "2>/dev/null"])


class Split(NamedTuple):
    """A line's key is what comes before the separator's occurrence number `fields`."""

    separator: bytes
    fields: int


class KeySpec(NamedTuple):
    """Part of a key, as in `sort -k`. Fields and characters count from 1, and 0 is the end."""

    first: int
    first_char: int
    last: int
    last_char: int
    flags: str  # Of n and r.


def key_specs(options: str) -> list[KeySpec]:
    words = re.findall(r"-k ?\S*|\S+", options)
    shared = "".join(word[1:] for word in words if re.fullmatch(r"-[nr]+", word))
    specs = []
    for word in words:
        if found := _KEY_SPEC.fullmatch(word):
            first, first_char, flags, last, last_char, more = found.groups("")
            numbers = int(first), int(first_char or 1), int(last or 0), int(last_char or 0)
            specs.append(KeySpec(*numbers, flags + more or shared))
        elif not re.fullmatch(r"-[nr]+", word):
            raise BadInput(f"{word!r:.40} is not a key option; they look like -k2,2nr or -k1.3,2")
    return [KeySpec(1, 1, 0, 0, shared)] if shared and not specs else specs


def command_of(text: str | None) -> str | list[str] | None:
    """None for one that passes lines on. As in Hadoop there is no shell, unless the command needs one."""
    if text is None or re.fullmatch(r"org\.apache\.hadoop\.\S+\.Identity(Mapper|Reducer)", text):
        return None
    if text.startswith("org.apache."):
        raise BadInput(f"the Java class {text} is not supported; give a command")
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escapedquotes = True, "", ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise BadInput(f"cannot read the command `{text:.200}`: {str(error).lower()}") from None
    if not words or "\0" in text:
        raise BadInput(f"{text!r:.200} is not a command")
    bare = re.sub(r"""'[^']*'|"[^"]*"|\\.""", "_", text).split()
    return text if _OPERATORS.intersection(bare) or re.match(r"\w+=", bare[0]) else words


class Settings:
    """Making one refuses a job that cannot be run as Hadoop would."""

    def __init__(self, programs: Programs) -> None:
        given = {NEWER_NAMES.get(name, name): value for name, value in programs.settings.items()}
        self.given: Mapping[str, str] = given
        for name, only in _ONLY_VALUES.items():
            if given.get(name, only).lower() != only:
                raise BadInput(f"the setting {name}={given[name]:.80} is not supported")
        for name, value in given.items():
            if _CLASS_SETTING.fullmatch(name) and not _USUAL_CLASS.fullmatch(value):
                raise BadInput(f"the setting {name:.80}={value:.200} is not supported")
        self.map_environment, self.reduce_environment = self._environment("map"), self._environment("reduce")
        for name, value in (given | programs.environment).items():
            if not name or "=" in name or "\0" in name + value:
                raise BadInput(f"{name!r:.80} cannot be passed to a program as a variable")
        reduces = self._number("mapreduce.job.reduces", 1, 0, REDUCES_MAX)
        self.reduces = 0 if programs.reducer == "NONE" else reduces
        self.maps = self._number("mapreduce.job.maps", 1, 0, MAPS_MAX)
        self.split_bytes = self._number("mapreduce.input.fileinputformat.split.maxsize", SPLIT_BYTES, 1)
        self.split_bytes_min = self._number("mapreduce.input.fileinputformat.split.minsize", 0, 0)
        self.input_ends_at_cr = "textinputformat.record.delimiter" not in given
        self.mapper, self.combiner, self.reducer = map(
            command_of, (programs.mapper, programs.combiner, programs.reducer)
        )
        self.map_output = self._split("stream.map.output.field.separator", "stream.num.map.output.key.fields")
        self.reduce_separator = self._separator("stream.reduce.input.field.separator")
        is_rejoined = self.map_output.separator != self.reduce_separator
        self.reduce_input = Split(self.reduce_separator, 1) if is_rejoined else self.map_output
        self.reduce_output = self._split(
            "stream.reduce.output.field.separator", "stream.num.reduce.output.key.fields"
        )
        if self.reducer is None:  # No program comes between, so the key stays the mapper's.
            self.reduce_output = self.reduce_input
        self.output_separator = self._separator("mapreduce.output.textoutputformat.separator")
        self.key_separator = self._separator("mapreduce.map.output.key.field.separator")
        self.compression = self._compression()
        self.checks_status = given.get("stream.non.zero.exit.is.failure", "true").lower() != "false"
        self.order_by = self._specs(
            "mapreduce.job.output.key.comparator.class",
            ("KeyFieldBasedComparator", "Text$Comparator"),
            given.get("mapreduce.partition.keycomparator.options", ""),
        )
        leading = self._number("num.key.fields.for.partition", 0, 0, 1000)
        self.partition_by = self._specs(
            "mapreduce.job.partitioner.class",
            ("KeyFieldBasedPartitioner", "HashPartitioner"),
            f"-k1,{leading}" if leading else given.get("mapreduce.partition.keypartitioner.options", ""),
        )

    def _number(self, name: str, default: int, least: int, most: int = 1 << 63) -> int:
        text = self.given.get(name, str(default)).strip()
        if not (re.fullmatch(r"[0-9]{1,19}", text) and least <= int(text) <= most):
            raise BadInput(f"{name} is a whole number from {least} to {most}, not {text!r:.40}")
        return int(text)

    def _compression(self) -> str:
        """The extension that it adds to the output's files."""
        name = "mapreduce.output.fileoutputformat.compress"
        if (wanted := self.given.get(name, "false").strip().lower()) not in ("true", "false"):
            raise BadInput(f"{name} is true or false, not {wanted!r:.40}")
        if wanted == "false":
            return ""
        codec = self.given.get(f"{name}.codec", "DefaultCodec").strip()
        if (extension := _CODECS.get(codec.removeprefix("org.apache.hadoop.io.compress."))) is None:
            raise BadInput(f"the codec {codec:.200} is not supported; choose from {', '.join(_CODECS)}")
        return extension

    def _environment(self, phase: str) -> dict[str, str]:
        """Values may name other variables, as in `PATH=$PATH:bin`."""
        name = f"mapreduce.{phase}.env"
        listed = self.given.get(name, self.given.get("mapred.child.env", ""))
        found = {}
        for entry in filter(None, re.split(r",\s*(?=\w+=)", listed.strip())):
            if not (parts := re.fullmatch(r"(\w+)=(.*)", entry, re.DOTALL)):
                raise BadInput(f"{name} is a list such as A=1,B=2, not {listed!r:.80}")
            found[parts[1]] = parts[2]
        single = ((each.removeprefix(f"{name}."), each) for each in self.given if each.startswith(f"{name}."))
        return found | {variable: self.given[each] for variable, each in single}

    def _separator(self, name: str) -> bytes:
        text = self.given.get(name, "\t")
        if not text or "\n" in text:
            raise BadInput(f"{name} cannot be empty or hold a line break")
        return text.encode()

    def _split(self, separator: str, fields: str) -> Split:
        return Split(self._separator(separator), self._number(fields, 1, 1, 1000))

    def _specs(self, name: str, classes: tuple[str, str], options: str) -> list[KeySpec]:
        """As in Hadoop, the options count only with the class that reads them, which is the first."""
        chosen = self.given.get(name, classes[1]).rpartition(".")[2]
        if chosen not in classes:
            raise BadInput(f"the class {self.given[name]:.200} is not supported; {classes[0]} is")
        return key_specs(options) if chosen == classes[0] else []
