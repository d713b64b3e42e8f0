"""A CSV column is of floats only if they keep every digit that it spells."""

import random
from decimal import Decimal

import pyarrow as pa

from ringmr.data.formats.delimited.precision import floats_hold


def test_a_long_number_is_held_if_its_float_prints_as_it():
    rng, verdicts = random.Random(5), set()
    for _ in range(1500):
        number = rng.uniform(-10, 10) * 10.0 ** rng.randrange(-12, 14)
        text = format(number, rng.choice([".15e", ".16e", ".17E", ".18e", ".20e", ".15f", ".17g", ".19g"]))
        if "e" not in text.lower() or rng.random() < 0.5:
            mantissa, mark, power = text.lower().partition("e")
            text = mantissa[:-1] + rng.choice("0123456789") + mark + power
        exact, parsed = Decimal(text), float(text)
        printed = f"{parsed:.{len(exact.as_tuple().digits) - 1}e}"
        is_held = exact in (Decimal(printed), Decimal(repr(parsed)))
        assert floats_hold(pa.array([text]), "float") == is_held, text
        verdicts.add(is_held)
    assert verdicts == {True, False}
