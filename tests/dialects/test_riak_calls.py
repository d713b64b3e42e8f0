"""What a map function is given and gives, against Python's `json` on each call by itself."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.data.encoding.items import head_for
from ringmr_node.frontends.riak.objects import map_calls
from ringmr_node.frontends.scripts.script import Dialect, Function, Threw, load

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**50), 2**50) | st.floats(-1e9, 1e9) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abé"), inner),
    max_leaves=4,
)
INPUTS = st.lists(st.tuples(st.text(), st.booleans(), VALUES, st.lists(VALUES, max_size=1)), max_size=4)
# Each gives a copy of its arguments, and then spoils them.
ECHOES = {
    "javascript": """(...given) => {
        const copy = JSON.parse(JSON.stringify(given));
        given[0].values[0].metadata.Links.push(1);
        if (Array.isArray(given[2])) given[2].push(1);
        return copy }""",
    "python": """import copy
def echo(*given):
    found = copy.deepcopy(given)
    given[0]["values"][0]["metadata"]["Links"].append(1)
    if isinstance(given[2], list): given[2].append(1)
    return found""",
}


def results(source, inputs, arg=None, language="javascript"):
    script = load(Function("f", language, source, Dialect("ringmr_node.frontends.riak")))
    return list(map(json.loads, script.concatenated(map_calls("b", inputs, json.dumps(arg).encode()))))


@pytest.mark.parametrize("language", ECHOES)
@settings(max_examples=30, deadline=None, derandomize=True)
@given(INPUTS, VALUES)
def test_each_call_has_arguments_of_its_own(language, stored, arg):
    inputs, expected = [("missing", b"", None, b"")], []
    for key, is_json, value, keydata in stored:
        kind, data = ("application/json", json.dumps(value)) if is_json else ("text/plain", str(value))
        inputs.append((key, head_for(kind), data.encode(), json.dumps(*keydata).encode() if keydata else b""))
        values = [{"metadata": {"content-type": kind, "Links": []}, "data": data}]
        absent = "undefined" if language == "javascript" else None
        expected += [{"bucket": "b", "key": key, "values": values}, *(keydata or [absent]), arg]
    assert results(ECHOES[language], inputs, arg, language) == expected


@pytest.mark.parametrize(
    "returned",
    [
        "[NaN, -Infinity, -0, 1e21, 1e-7, 0.1 + 0.2]",
        "[undefined, , () => 1, 'a\\nb', '\\ud800', new Date(0), [[]], new Number(1)]",
        "({toJSON: () => [1, 2]})",
        "Object.assign([1], {toJSON: () => [2]})",
    ],
)
def test_a_list_counts_as_its_json(returned):
    inputs = [("k", b"", b"1", b"")]
    (text,) = results(f"() => [JSON.stringify({returned})]", inputs)
    assert results(f"() => {returned}", inputs) == json.loads(text)


@pytest.mark.parametrize("returned", ["undefined", "'ab'", "({length: 1})", "new Uint8Array(1)"])
def test_anything_else_is_refused_with_its_input(returned):
    inputs = [(key, b"", b"1", b"") for key in "abc"]
    with pytest.raises(Threw, match="must return a list") as threw:
        results(f"object => object.key == 'b' ? {returned} : [1]", inputs)
    assert threw.value.index == 1


def test_a_global_does_not_reach_the_next_call():
    inputs = [(key, b"", b"1", b"") for key in "abc"]
    assert results("() => [seen = (globalThis.seen ?? 0) + 1]", inputs) == [1, 1, 1]
