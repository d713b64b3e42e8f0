"""Random functions and awkward records, for comparing compiled steps with the interpreter."""

import random

WORDS = ["a", "ab", "The", "aa", "aaa", "12", "-7", "0", "3.5", "1_0", "x,y", "a,b,", ",", "ZED", "it's", ""]
WORDS += ["-0", "-0.0", ".5", "5.", "007", "0.1", "123456789012345", "1234567.890123", "2024-02-29"]
ODD_WORDS = ["é", "İx", "ß", "Σ", "٣", "\U0001f600", "²", "nan", "1e999", "9" * 25, "\ufeff", "ǅ"]
ODD_WORDS += [
    "É",
    "aΣ",
    "\u2019",
    "\u212a",
    "-",
    ".",
    "1.2.3",
    "+4",
    "9007199254740993",
    "0.1234567890123456",
]
SPACES = [" ", " ", " ", "  ", "\t", ",", "\x1c", "\x0b", "\x1f", " " * 20]
ODD_SPACES = ["\xa0", "\x85", "\u2028", "\u3000", "\0"]
INTS = [0, 1, -1, 2, 3, 7, -7, 100, 2**31, -(2**40)]
ODD_INTS = [2**53, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.1, 0.5, 2.5, -1.5, 3.0, 2.675, 1e16, 9007199254740992.0]
ODD_FLOATS = [1e308, 5e-324, float("inf"), float("nan")]

PRELUDE = """
import collections, itertools, json, math, os, re, ringmr, string
from datetime import date, datetime
STOP = {"a", "The", 1}
TABLE = {"a": 1, "ab": 2.5, "12": "twelve"}
LONG = {"", "é", "aa", "12345678", "123456789012345", "2024-02-2", "2024-02-29", "1234567."}
WORD = re.compile("[a-z]+")
PAIR = re.compile("([a-z]*)[ ,]+(?P<last>.*)")
LONG_WORD = re.compile(r"\\b[a-zé]{2,3}\\b")
ASCII_WORD = re.compile(r"\\b\\w{2,}\\b", re.ASCII).findall
UNMARKED = str.maketrans("", "", string.punctuation)
def long_words(text):
    found = []
    for word in text.split():
        if len(word) > 1:
            found.append(word)
    return found
def both(x, y, *, z=0):
    return y, x, z
def number(text):
    try:
        return float(text)
    except ValueError as error:
        ringmr.count("no number")
        return -1.0
def twice(x, y=2):
    return x + x if y > 1 else x
def parts(text):
    for part in text.split(","):
        if part:
            yield part
"""
# By type: s is a str, i an int, f a float, b a bool, l a list of strs, and v anything.
FORMS = {
    "s": "{s}.lower()|{s}.upper()|{s}.strip()|{s}.lstrip()|{s}.rstrip('a,')|{s}.strip('é1')"
    "|{s}[:{k}]|{s}[{k}:]"
    "|{s}[{k}:{k}]|{s}[::-1]|({s} + 'x')[{k}]|({s} + {s})|{s}.split(',')[0]|{s}.split(' ')[-1]"
    "|{l}[{k}]|{s}[{k}]"
    "|{s}.replace('a', 'é')|'-'.join({l})|str({v})|({s} or {s})|twice({s})|{s}.title()|str.lower({s})"
    "|({s} if {b} else {s})|('%s!' % ({v},))|{s}[:len({s}) // 2]|{s}.partition(' ')[2]"
    "|{s}.rpartition(' ')[{k}]|{s}.rpartition('aa')[{k}]|{s}.removeprefix('a')|{s}.removesuffix('b,')"
    "|{s}.partition('aa')[{k}]|{s}.replace(',', ' ')|{s}.replace('a', '\\n')|({s} + '')|('é' + {s})"
    "|':'.join(({s}, '', {s}))|''.join(w.upper() for w in {l})|{l}[len({l}) - 1]|{s}.split(',', 1)[-1]"
    "|{s}.replace('aa', '')|{s}.replace(',', 'é,')|{s}.replace('', '-')|{s}.replace('a', '\\ud800')"
    "|{s}.translate(UNMARKED)|{s}.translate(str.maketrans('a,', 'b ', '.'))"
    "|{s}.translate({{97: 'é', 98: ''}})|{s}.translate(str.maketrans({{'a': 'z', 'é': None}}))"
    "|{s}.translate(str.maketrans({{'a': 'z', 'b': 32}}))"
    "|re.sub('[^a-z ]', '', {s})|re.sub(r'\\W', ' ', {s})|re.sub(r'\\s+', '_', {s})|WORD.sub('', {s})"
    "|re.sub(r'[^\\w\\]]+', '.', {s})|re.sub('[^a]', '-', {s})|re.sub('[a]{{2}}', '', {s})|WORD.sub('é', {s})"
    "|re.sub(r'\\D', '', {s}, count=1)|re.compile('[%s]' % re.escape('.,')).sub('', {s})"
    "|{s}[len({s}) - 3 :]|{s}[{i} : {i}]|' '.join({l}[len({l}) - 2 : {i}])|''.join({l})|'é'.join({l})"
    "|max({l} + [''], key=len)|json.dumps({v})|os.path.splitext({s})[0]|{s}.zfill(4)|{s}[: {v}]"
    "|{s}.split(maxsplit=1)[0]|('x' if {b} else 'é')|('\\0' + {s})|max({l} or ['z'])|twice({s}, y={k})",
    "i": "len({s})|len({l})|({i} + {i})|({i} - {i})|({i} * {i})|({i} // 3)|({i} % -3)|({i} // {i})"
    "|({i} % {i})"
    "|(-{i})|abs({i})|({i} ** 2)|{s}.count('a')|{s}.find('a')|int({s})|int({f})|round({f})|max({i}, {i})"
    "|{s}.count('a,')|{s}.count('aa')|{s}.count('é')|{s}.rfind('aa')|{s}.find(',', {k})|{s}.rfind('a', {i})"
    "|({s} + ' ').index(' ')|{s}.rindex('a')"
    "|({b} + {b})|({i} and {i})|twice({i}, {k})|({i} & 6)|({i} * 4611686018427387904)|({i} * 9007199254740)"
    "|min({i}, 5)|math.floor({f})|math.ceil({f})|sum(len(w) for w in {l})|sum([{i} for w in {l}])"
    "|int({s}.split(',')[0] or '1')|len({{w for w in {l}}})|(1 if {b} else 2)|int({s}, 16)|({i} & {i})",
    "f": "({f} + {f})|({f} * {i})|({i} / 3)|({i} / {i})|({f} / {f})|({i} - {f})|({f} // 2)|({f} % 1.5)|(-{f})"
    "|round({f}, 2)|float({i})|float({s})|math.sqrt(abs({f}))|({f} * 1e300)|min({f}, {f})"
    "|number({s})|number({s}.partition(' ')[0])|max({f}, 0.0)|max({f}, {i})|abs({f})|math.sqrt({i})"
    "|(0.5 if {b} else -0.0)|sum(map(number, {l}))",
    "b": "({i} < {i})|({i} == {f})|({f} >= {i})|({f} != {f})|({s} == 'a')|({s} != '')|({s} < {s})"
    "|('a' in {s})"
    "|('aa' not in {s})|('é' in {s})|('a\\n' in {s})|('' in {s})|({s} in STOP)|({s} in ('a', 'ab'))|(not {v})"
    "|{s}.startswith('a')|{s}.endswith('b')|{s}.endswith('')|{s}.startswith(('a', 'T'))|{s}.isdigit()"
    "|({b} and {b})|({b} or {b})|({i} < {i} <= 7)|({v} is None)|({v} is not None)|bool({l})"
    "|({s} in [{s}, 'a'])"
    "|isinstance({v}, int)|({b} is True)|({f} in ({f},))"
    "|{s}.isalpha()|{s}.isalnum()|any(w in STOP for w in {l})|all(len(w) > 1 for w in {l})|({i} in (1, 2.0))"
    "|({s} == {s})|({s} != {s}.strip())|({s} + '12345678' == {s} + '12345678')|STOP.isdisjoint({l})"
    "|({s} in ('12', 12))|({s} in LONG)|({s} not in TABLE)"
    "|(PAIR.match({s}) is None)|(not re.search('a.', {s}))|(True if {b} else 1)",
    "l": "{s}.split()|{s}.split()|{s}.split(',')|{s}.split(' ')|{s}.split('aa')|{s}.split(None, 1)|{l}[1:]"
    "|{l}[{k}:{k}]|sorted({l})|WORD.findall({s})|[{s}, {s}]|{s}.split('\\n')|sorted(set({l}))"
    "|{s}.rsplit(',', {k})|{s}.rsplit(None, {k})|{s}.split('a,')|{s}.rsplit('ab', {k})|{s}.rsplit('aa', 1)"
    "|{s}.split(',', {k})|{s}.split(None, {k})|re.findall(r'\\w+', {s})|re.findall(r'\\b\\w+\\b', {s})"
    "|re.findall('[^a,]+', {s})|re.findall('(?i)[a-k]+', {s})|re.findall('[a-k]+', {s}, re.I)|list({l})"
    "|LONG_WORD.findall({s})|ASCII_WORD({s})|re.findall(r'\\w{{2,}}', {s})|re.findall(r'\\b\\d{{2}}\\b', {s})"
    "|re.findall(r'\\b[a-z,]+\\b', {s})|re.findall(r'\\b[a-z]\\b', {s})|re.findall('[a-z]{{1,2}}', {s})"
    "|re.split(r'\\W+', {s})|re.split('[, é]', {s})|re.split(r'\\s+', {s} + '\\x01')|WORD.split({s})"
    "|list(map(lambda w: {S}, {l}))|list(filter(lambda w: {B}, {l}))|sorted({l}, key=str.lower)|{l}[{i} :]"
    "|[w + u for w, u in itertools.combinations({l}, 2)]"
    "|long_words({s})|[*{l}, {s}]|[{s}, *{s}]|list(filter(None, {l}))|list(filter(str.isalpha, {l}))"
    "|[w + u for w, u in itertools.pairwise({l})]|sorted({{{s}}}.union({l}))"
    "|[w for w in {l} if {B}]|[{S} for w in {l}]|sorted({l}, reverse=True)|list(reversed({l}))"
    "|[w + u for w, u in zip({l}, {l})]|[u for w in {l} for u in (w, 'x')]|list(map(str.strip, {l}))",
    "v": "{s}|{s}|{i}|{i}|{f}|{b}|{l}|({v}, {v})|({v} if {v} else {v})|({v} or {v})|TABLE.get({s})|None"
    "|{{'p': {v}, 'q': {v}}}|{{'p': {v}}}['p']|({v}, {v})[{k}]"
    "|both({v}, z={v}, y={v})|both(*{l})|both(*({v}, {v}))|{{w: {W} for w in {l}}}|[{v}, {v}]|[]|{{{s}: {v}}}"
    "|tuple({l})|tuple(({s} + ',,').split(',')[:2])|dict(p={v}, q={v})|dict()|tuple([{v}, {v}])"
    "|list(enumerate({l}))|dict(collections.Counter({l}))|list(range(len({l})))|[[w, {W}] for w in {l}]"
    "|{{'p': {v}}}.get('q', {v})|{{'p': {v}, 'p': {v}}}|(PAIR.search({s}) or 'abc')[1]|({v}, {v}, {v})[{k}:]"
    "|{{{s}}}|{{{i}}}|{{{f}}}|set({l})|{{{s}: 1}}|{{{i}: {f}}}|collections.Counter({l})|({v}, *{l})"
    "|collections.Counter(map(len, {l}))|dict(zip({l}, {l}))|{{**TABLE, 'a': {v}}}"
    "|{{'p': {v}, **{{'p': {v}}}}}|{{**{v}}}|(*({v}, {v}), 1)|list(itertools.pairwise({s}))"
    "|len(frozenset({l}))|(datetime.strptime({s}, '%Y-%m-%d').year if '-02-' in {s} else date(2020, 1, 1))",
}
CONSTANTS = {"s": WORDS + ODD_WORDS[:2], "i": INTS + ODD_INTS[:2], "f": FLOATS, "k": [0, 0, 1, -1, 2, -2, 5]}
FIELDS = {
    "s": ["r['s']", "r['t']", "r.get('s', 'none')"],
    "i": ["r['i']", "r['j']", "r.get('absent', 4)"],
    "f": ["r['f']"],
    "b": ["('t' in r)", "r['b']"],
    "v": ["r.get('t')", "r.get('j')", "r.get('t')", "r.get('j')", "(r if r['j'] == 7 else 0)"],
}
MAPPERS = [
    "yield {s}, {v}",
    "yield {i}, {f}",
    "yield ({s}, {i}), ({i}, {f})",
    "if {v}:\n        yield {s}, {v}",
    "if not {b}:\n        return\n    yield {s}, 1\n    yield {i}, {v}",
    "for w in {l}:\n        yield w, {W}",
    "for w in {l}:\n        if {B}:\n            continue\n        w = {S}"
    "\n        yield w, 1\n    yield {s}, 0",
    "for w in {l}:\n        for u in w.split('a'):\n            yield u, w\n        yield w, {W}",
    "for w in parts({s}):\n        yield {S}, {W}",
    "for w in ({s}, {s}):\n        yield w, {W}",
    "w, u = ({s} + ',z').split(',')[:2]\n    yield u, {W}",
    "w, u = {s}.split(',')\n    yield u, {W}",
    "w = {s}\n    w += 'x'\n    n = {f}\n    yield f'{{w!r:>5}}-{{n:.2f}}{{w}}', {W}",
    "w = {s}\n    if {B}:\n        n = 1\n    elif {b}:\n        n = 2.0"
    "\n    else:\n        n = w\n    yield w, n",
    "return [(w, {W}) for w in {l} if {B}]",
    "return ((w, u) for w in {l} for u in {L})",
    "return [({s}, {v})] if {b} else None",
    "yield from ((w, {W}) for w in {l})\n    yield {s}, 2",
    "unused = {v}\n    yield _, {v}",
    "w, *u = {l}\n    yield w, u",
    "*u, w = {l}\n    yield w, len(u)",
    "w, *u, n = {l} + ['x']\n    yield w + n, u",
    "n = {l}\n    for w, u in zip(n, n[1:]):\n        yield (w, u), {W}",
    "n = {l}\n    for u in range(1, len(n)):\n        yield (n[u - 1], n[-u]), u",
    "for u, w in enumerate({l}, {k}):\n        yield {S}, u",
    "n = [{S} for w in {l} if {B}]\n    for w in n:\n        yield w, len(n)",
    "for w, u in collections.Counter({l}).items():\n        yield w, (u, {W})",
    "for w in set({l}):\n        yield w, {i}",
    "if n := PAIR.match({s}):\n        yield n.group(1), (n['last'], n.groups())",
    "try:\n        n = int({s})\n    except (ValueError, IndexError):\n        return\n    yield n, {v}",
    "try:\n        n = {v}\n    except Exception:\n        n = {i}"
    "\n    finally:\n        u = 1\n    yield u, n",
    "for w in {l}:\n        try:\n            yield w, float(w)\n        except ValueError:"
    "\n            ringmr.count('bad', len(w))\n            continue\n        yield w, 0",
    "if {b}:\n        ringmr.count('some')\n        return\n    ringmr.count('rest', {i})\n    yield {s}, 1",
    "n = []\n    for w in {l}:\n        if {B}:\n            n.append((w, {W}))\n    return n",
    "n = [({s}, 0)]\n    for w in {l}:\n        for u in {L}:\n            n.append((u, w))"
    "\n        n.extend([(u, 1) for u in w])\n    n.append(({s}, {v}))\n    return n",
    "n = []\n    if {b}:\n        n.append({v})\n    n.extend({l})\n    yield {s}, n",
    "for w in {l}:\n        n = ['a', 'b', 'c']\n        for u in w:\n            if u == 'a':"
    "\n                continue\n            n.append(u)\n        yield w, ''.join(n)",
    "n = []\n    for w in {l}:\n        try:\n            n.append(int(w))\n        except ValueError:"
    "\n            n.append(None)\n    yield {s}, n",
    "import re as u\n    from math import floor\n    import urllib.parse"
    "\n    yield urllib.parse.unquote({s}), (floor({f}), u.findall('[ab]+', {s}))",
    "n = {i}\n    for w in {l}:\n        if {B}:\n            n += {I}\n    yield {s}, n",
    "n = 0\n    for w in {l}:\n        for u in w:\n            n = n + 0.1"
    "\n        n += len(w)\n    yield 0, n",
    "n = {v}\n    for w in {l}:\n        n += {W}\n    yield 0, n",
    "n = 0\n    for w in {l}:\n        try:\n            n += int(w)\n        except ValueError:"
    "\n            n = -1\n    yield 0, n",
    "n = {l}\n    for u in range(len(n) - 1):\n        yield tuple(n[u : u + 2]), ' '.join(n[u - 1 : u + 2])",
    "assert len({s}) < 40, 'long'\n    if {s} == 'ZED':\n        raise ValueError({s})\n    yield {s}, 1",
]
STEPS = [
    "data.map(lambda r: {v})",
    "data.filter(lambda r: {v}).map(lambda r: ({s}, {v}))",
    "data.flat_map(lambda r: {l}).filter(lambda w: {B}).map(lambda w: ({S}, 1))",
    "data.map(lambda r: {s}).flat_map(str.split).key_by(lambda w: {S}).map_values(len)",
    "data.map(lambda r: ({i}, {s})).flat_map_values(lambda w: {L}).values()",
    "data.flat_map(lambda r: [{S} for w in {l}]).map(lambda w: (w, {W})).keys()",
    "data.map(lambda r: {v}).keys()",
    "data.map(lambda r: ({s}, {l})).flat_map(lambda p: [(w, p[0]) for w in p[1]])",
    "data.map(lambda r: {{'a': {s}, 'n': {v}}}).filter(lambda d: d['a']).map(lambda d: d)",
]


class _Filler(dict):
    """A capital letter is an expression that uses the str `w`, and W is one of any type."""

    def __init__(self, chance, leaves, depth):
        self.chance, self.leaves, self.depth = chance, leaves, depth

    def __missing__(self, kind):
        chance, leaves = self.chance, self.leaves
        if kind.isupper():
            kind, leaves = kind.lower().replace("w", "v"), {"s": ["w"]}
        is_leaf = self.depth <= 0 or chance.random() < 0.25
        if kind == "k" or (is_leaf and kind in CONSTANTS and chance.random() < 0.15):
            return f"({chance.choice(CONSTANTS[kind])!r})"
        if is_leaf and kind in leaves:
            return chance.choice(leaves[kind])
        forms = FORMS[kind].split("|")
        form = chance.choice(forms if self.depth > 0 else forms[2:3] if kind == "f" else forms[:2])
        return form.format_map(_Filler(chance, leaves, self.depth - 1))


def job_source(chance: random.Random, has_fields: bool, before: str = "") -> str:
    """With `before`, the record `r` is first replaced by that expression."""
    filler = _Filler(chance, FIELDS if has_fields else {"s": ["r"]}, chance.choice([1, 1, 2, 2, 3]))
    if chance.random() < 0.75:
        body = chance.choice(MAPPERS).format_map(filler)
        first = f"r = {before}\n    " if before else ""
        return f"{PRELUDE}def mapper(_, r):\n    {first}{body}\n"
    first = f"data = data.map(lambda r: {before})\n    " if before else ""
    return f"{PRELUDE}def pipeline(data):\n    {first}return {chance.choice(STEPS).format_map(filler)}\n"


def steps_source(chance: random.Random, leaves: dict) -> str:
    """Steps on the Dataset `data`, whose element `r` has these parts, by their types."""
    return chance.choice(STEPS).format_map(_Filler(chance, leaves, chance.choice([1, 1, 2])))


def text(chance: random.Random, is_odd: bool) -> str:
    words, spaces = (
        (WORDS + ODD_WORDS, SPACES + ODD_SPACES * (chance.random() < 0.1)) if is_odd else (WORDS, SPACES)
    )
    pieces = [chance.choice(each) for _ in range(chance.randrange(5)) for each in (spaces, words)]
    return "".join(pieces[chance.random() < 0.8 :])


def row(chance: random.Random, is_odd: bool) -> dict:
    return {
        "s": text(chance, is_odd),
        "t": None if is_odd and chance.random() < 0.1 else chance.choice(WORDS),
        "i": chance.choice(INTS + ODD_INTS * is_odd),
        "j": None if is_odd and chance.random() < 0.1 else chance.randrange(1, 50),
        "f": chance.choice(FLOATS + ODD_FLOATS * (is_odd and chance.random() < 0.3)),
        "b": chance.random() < 0.5,
        "unread": "x",
    }
