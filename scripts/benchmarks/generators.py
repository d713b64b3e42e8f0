"""Random lines for the inputs, made a column at a time.

Each public function takes a random source, the numbers of the lines to make and the count of lines in
the whole file, and returns those lines as bytes.
"""

import math
import string
from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.functions import NEEDLE
from benchmarks.object_jobs import DIMENSIONS

Numbers = NDArray[np.int64]
Strings = NDArray[np.bytes_]

VOCABULARY_WORDS = 100_000
NEEDLE_RANK = 90  # At this rank, about one line of text in a hundred has the word.
EVENTS_PER_USER = 10


def text(random: Generator, numbers: Numbers, total: int) -> bytes:
    """Ten Zipf-distributed words."""
    return _lines(*_spaced([_words(random, len(numbers)) for _ in range(10)]))


def documents(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A document's number, a tab and a hundred words."""
    return _lines(_digits(numbers), b"\t", *_spaced([_words(random, len(numbers)) for _ in range(100)]))


def events(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A purchase as JSON, by a Zipf-distributed user."""
    count = len(numbers)
    return _lines(
        *(b'{"id":', _digits(numbers)),
        *(b',"user":"user', _digits(_zipf(random, max(1, total // EVENTS_PER_USER), count))),
        *(b'","day":', _digits(random.integers(1, 31, count))),
        *(b',"item":"', _words(random, count)),
        *(b'","amount":', _digits(random.integers(0, 1000, count))),
        *(b".", _letters(random, string.digits, count, 2), b"}"),
    )


def sales(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A sale as JSON, in one of 26 countries."""
    count = len(numbers)
    return _lines(
        *(b'{"id":', _digits(numbers)),
        *(b',"customer":"c', _digits(_zipf(random, max(1, total // EVENTS_PER_USER), count))),
        *(b'","country":"C', _letters(random, string.ascii_uppercase, count, 1)),
        *(b'","cents":', _digits(random.integers(0, 100_000, count)), b"}"),
    )


def requests(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A web server's log as JSON, with an object, a list, nulls, and a field that few lines have."""
    count = len(numbers)
    return _lines(
        *(b'{"path": "/', _words(random, count), b"/", _words(random, count)),
        *(b'", "status": ', random.choice(np.array([b"200", b"200", b"304", b"404", b"500"]), count)),
        *(
            b', "millis": ',
            _digits(_zipf(random, 5000, count)),
            b".",
            _letters(random, string.digits, count, 1),
        ),
        *(b', "client": {"port": ', _digits(random.integers(1024, 65536, count)), b', "agent": '),
        random.choice(np.array([b"null", b'"curl/8.5"', b'"Mozilla/5.0 (X11; Linux)"']), count),
        *(b'}, "tags": ["', _words(random, count), b'", "', _words(random, count), b'"]'),
        *(np.where(random.random(count) < 0.001, b', "error": "timed out"', b""), b"}"),
    )


def users(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A user as JSON."""
    return _lines(
        *(b'{"user":"user', _digits(numbers)),
        *(b'","country":"', _letters(random, string.ascii_uppercase, len(numbers), 2), b'"}'),
    )


def records(random: Generator, numbers: Numbers, total: int) -> bytes:
    """100 bytes, of which the first ten are a random key."""
    return _lines(_letters(random, string.ascii_letters + string.digits, len(numbers), 99))


def sessions(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A session's name. Nearly three lines in four are distinct."""
    drawn = random.integers(0, total * 3 // 2, len(numbers))
    scrambled = (drawn * 0x1E3779B97F4A7C15) & (2**63 - 1)  # An odd factor keeps distinct numbers distinct.
    return _lines(b"session-", _digits(scrambled))


def links(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A page and the ten pages that it links to. The first is the next page, so none is unreachable."""
    pages = [numbers, (numbers + 1) % total, *(_zipf(random, total, len(numbers)) for _ in range(9))]
    return _lines(*_spaced([np.char.add(b"https://www.example.org/wiki/page", _digits(p)) for p in pages]))


def access_log(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A day of a web server's log in the common format, from Zipf-distributed addresses."""
    count = len(numbers)
    address = _zipf(random, max(1, total // EVENTS_PER_USER), count)
    hour, minute, second = (np.char.zfill(_digits(random.integers(0, n, count)), 2) for n in (24, 60, 60))
    return _lines(
        *(b"10.", _digits(address >> 16), b".", _digits(address >> 8 & 255), b".", _digits(address & 255)),
        *(b" - - [01/Mar/2031:", hour, b":", minute, b":", second, b' +0000] "GET /', _words(random, count)),
        *(b' HTTP/1.1" 200 ', _digits(random.integers(100, 50_000, count))),
    )


def points(random: Generator, numbers: Numbers, total: int) -> bytes:
    """A point's coordinates, each from 0 to 100."""
    wholes = (_digits(random.integers(0, 100, len(numbers))) for _ in range(DIMENSIONS))
    parts = (np.char.add(b".", _letters(random, string.digits, len(numbers), 3)) for _ in range(DIMENSIONS))
    return _lines(*_spaced(list(map(np.char.add, wholes, parts))))


def edges(random: Generator, numbers: Numbers, total: int) -> bytes:
    """Two vertices. Each vertex has four neighbours on average."""
    return _lines(*_spaced([_digits(random.integers(0, total // 2 + 1, len(numbers))) for _ in range(2)]))


def _lines(*columns: Strings | bytes) -> bytes:
    """Lays the columns side by side, repeating the constants, and drops their padding."""
    arrays = np.broadcast_arrays(*(np.asarray(column) for column in (*columns, b"\n")))
    table = np.hstack([np.ascontiguousarray(array)[:, None].view(np.uint8) for array in arrays])
    return table.tobytes().translate(None, b"\0")


def _spaced(columns: list[Strings]) -> list[Strings | bytes]:
    spaced: list[Strings | bytes] = [b" "] * (2 * len(columns) - 1)
    spaced[::2] = columns
    return spaced


def _digits(numbers: Numbers) -> Strings:
    return numbers.astype(f"S{len(str(numbers.max()))}")


def _letters(random: Generator, alphabet: str, count: int, length: int) -> Strings:
    codes = np.frombuffer(alphabet.encode(), np.uint8)
    letters: NDArray[np.uint8] = codes[random.integers(0, len(codes), count * length, np.uint8)]
    return letters.view(f"S{length}")


def _zipf(random: Generator, ranks: int, count: int) -> Numbers:
    """Draws from range(ranks), each rank about as often as its inverse."""
    return np.exp(random.random(count) * math.log(ranks + 1)).astype(np.int64) - 1


def _words(random: Generator, count: int) -> Strings:
    return _vocabulary()[_zipf(random, VOCABULARY_WORDS, count)]


@cache
def _vocabulary() -> Strings:
    """Pseudo-words by rank. As in real text, the rarer ones are longer."""
    words = _letters(np.random.default_rng(0), string.ascii_lowercase, VOCABULARY_WORDS, 9)
    lengths = (2.3 + 0.53 * np.log(np.arange(1, VOCABULARY_WORDS + 1))).astype(int)
    vocabulary = np.array([word[:length] for word, length in zip(words, lengths, strict=True)])
    vocabulary[NEEDLE_RANK] = NEEDLE.encode()
    return vocabulary
