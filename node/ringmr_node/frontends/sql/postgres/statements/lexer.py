"""A client's text as tokens, by PostgreSQL's rules, since those are what the client quoted its values for."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, cast

from ringmr_node.frontends.sql.postgres.errors import PostgresError, State

Kind = Literal["word", "quoted", "string", "number", "parameter", "symbol"]

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""(?P<space>[ \t\n\r\f\v]+)
    |(?P<comment>--[^\n\r]*|/\*)
    |(?P<escaped>[eE]'(?:[^'\\]++|\\.|'')*+')
    |(?P<string>'(?:[^']++|'')*+')
    |(?P<quoted>"(?:[^"]++|"")*+")
    |(?P<dollars>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$)
    |(?P<unclosed>[eE]?'|")
    |(?P<parameter>\$[0-9]{{1,9}}(?![0-9]))
    |(?P<word>[{_LETTER}][{_LETTER}0-9$]*)
    |(?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<symbol>::|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(
    rb"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.S
)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class Token(NamedTuple):
    kind: Kind
    text: str  # A string is in standard quotes, however the client wrote it.
    space: str = " "  # Before it. Comments are left out.

    @property
    def word(self) -> str:
        """To compare with a keyword or a symbol. A string or a quoted name equals none."""
        return self.text.lower()

    @property
    def value(self) -> str:
        """Of a string or a name."""
        if self.kind in ("string", "quoted"):
            return self.text[1:-1].replace(self.text[0] * 2, self.text[0])
        return self.text.lower()

    @property
    def name(self) -> str | None:
        return self.value if self.kind in ("word", "quoted") else None


END = Token("symbol", "", "")  # What lies before the first token and after the last.


def syntax_error(message: str) -> PostgresError:
    return PostgresError(State.SYNTAX, message)


def string(value: str) -> Token:
    return Token("string", "'" + value.replace("'", "''") + "'")


def quoted(name: str) -> Token:
    return Token("quoted", '"' + name.replace('"', '""') + '"')


def _unescaped(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, short, long, other = escape.groups(b"")
    if octal or hexadecimal:
        return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])
    if short or long:
        return chr(int(short or long, 16)).encode(errors="surrogatepass")
    return _CONTROLS.get(other, other or b"'")


def _escaped_string(body: str) -> str:
    try:
        text = _ESCAPE.sub(_unescaped, body.encode()).decode(errors="surrogatepass")
        return text.encode("utf-16", "surrogatepass").decode("utf-16")  # Joins pairs of surrogates.
    except (ValueError, OverflowError):
        raise PostgresError(State.NOT_UTF8, f"the escapes in E'{body:.80}' do not make UTF-8") from None


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise syntax_error("a comment has no end")


def tokens_of(text: str) -> Iterator[Token]:
    at, space = 0, ""
    while found := _TOKEN.match(text, at):
        kind, at = found.lastgroup, found.end()
        if kind == "space":
            space += found[0]
            continue
        if kind == "comment":
            at, space = _comment_end(text, found.start()) if found[0] == "/*" else at, " "
            continue
        if kind == "escaped":
            yield string(_escaped_string(found[0][2:-1]))
        elif kind == "dollars" and (end := text.find(found[0], at)) >= 0:
            yield string(text[at:end])
            at = end + len(found[0])
        elif kind in ("dollars", "unclosed"):
            raise syntax_error(f"the quotes have no end: {text[found.start() :]:.40}")
        else:
            yield Token(cast(Kind, kind), found[0], space)
        space = ""


def text_of(tokens: Iterable[Token]) -> str:
    return "".join(each.space + each.text for each in tokens).strip()


def closing(tokens: list[Token], opening: int) -> int:
    """Where the parenthesis at this place is closed."""
    depth = 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].text == "(") - (tokens[at].text == ")")
        if not depth:
            return at
    raise syntax_error("a parenthesis is not closed")
