"""Seeded damage to bytes, for fuzzing decoders."""

# In msgpack these announce huge arrays, maps, texts and numbers.
_NASTY = [b"\xdd\xff\xff\xff\xff", b"\xdf\x7f\xff\xff\xff", b"\xc6\xff\xff\xff\xff", b"\xcf" + b"\xff" * 8]
_NASTY += [
    b"\xd3\x80" + bytes(7),
    b"\xcb\x7f\xf8" + bytes(6),
    b"\xff",
    b"\0",
    b"\xc0",
    b"\x91" * 2000,
    b"[" * 2000,
]


def damaged(data, random):
    at = random.randrange(len(data))
    match random.randrange(6):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + data[at + random.randint(1, 4) :]
        case 2 | 3:
            return data[:at] + random.choice(_NASTY) + data[at + 1 :]
    return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
