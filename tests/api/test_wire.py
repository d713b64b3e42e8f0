"""Damaged frames and messages on a real link to a real node, and the stamps of the wire and the data.

Nothing here can make the node call another address: a message that decodes and has a URL in it is not sent.
"""

import struct
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from random import Random

import msgspec
import pytest
from msgspec import inspect

import ringmr_node.node  # noqa: F401  It defines, or imports, every message.
from ringmr.model.plan import Plan, Stage
from ringmr.model.reports import JobSummary
from ringmr_node.cluster.link import FRAME_BYTES_MAX
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.sockets import LINK_PATH, PROTOCOL, TO_HEADER
from ringmr_node.engine.fact_gossip import Ended, Facts
from support.damage import damaged
from support.interfaces import eventually

HEADER = struct.Struct("!II")
KINDS = sorted(Request.__subclasses__(), key=lambda kind: kind.__name__)
KINDS = [kind for kind in KINDS if kind.__module__.startswith("ringmr_node")]
DECODERS = list(map(msgspec.msgpack.Decoder, KINDS))
BLOCK = "ab" * 8 + "/0-" + "0" * 16


def example(kind, random):
    """Plain data of the type, with no regard for sense."""
    match kind:
        case inspect.StructType(fields=fields, tag=tag, array_like=array_like):
            values = {field.encode_name: example(field.type, random) for field in fields}
            if array_like:
                return [*[tag] * bool(tag), *values.values()]
            return values | ({kind.tag_field: tag} if tag else {})
        case inspect.NamedTupleType(fields=fields):
            return [example(field.type, random) for field in fields]
        case inspect.TupleType(item_types=types):
            return [example(each, random) for each in types]
        case inspect.UnionType(types=types):
            return example(random.choice(types), random)
        case inspect.CollectionType(item_type=each):
            return [example(each, random) for _ in range(random.randrange(3))]
        case inspect.DictType(key_type=key, value_type=value):
            return {
                str_or_tuple(example(key, random)): example(value, random) for _ in range(random.randrange(2))
            }
        case inspect.LiteralType(values=values):
            return random.choice(values)
        case inspect.StrType(pattern=pattern):
            return random.choice([BLOCK, BLOCK[:16]] if pattern else ["", "a", BLOCK[:16]])
        case inspect.IntType() | inspect.FloatType():
            return random.choice([0, 1, 1, 2, -1, 300, (1 << 64) - 1])
        case inspect.BoolType():
            return random.random() < 0.5
        case inspect.BytesType() | inspect.MemoryViewType():
            return random.choice([b"", b"junk"])
    return None


def str_or_tuple(key):
    return tuple(key) if isinstance(key, list) else key


def decoded(payload):
    for decoder in DECODERS:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            return decoder.decode(payload)


@contextmanager
def linked(node):
    with closing(
        node.begin("GET", LINK_PATH, Connection="upgrade", Upgrade=PROTOCOL, **{TO_HEADER: ""})
    ) as peer:
        assert peer.sock.recv(1000).startswith(b"HTTP/1.1 101")
        with peer.sock.makefile("rwb") as link:
            yield link


def call(link, payload):
    link.write(HEADER.pack(len(payload), 1) + payload)
    link.flush()
    length, _ = HEADER.unpack(link.read(HEADER.size))
    return msgspec.msgpack.decode(link.read(length))


@pytest.mark.slow
def test_a_message_that_does_not_decode_gets_an_error(lone_node):
    node, random, sent = lone_node(), Random(1), 0
    with linked(node) as link:
        for kind in KINDS * 60:
            payload = damaged(msgspec.msgpack.encode(example(inspect.type_info(kind), random)), random)
            if decoded(payload) is None:
                status, message = call(link, payload)
                assert (status, "not a message" in message) == (400, True), payload
                sent += 1
    assert sent > 1000 and node.serves()


@pytest.mark.parametrize("rounds", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_a_senseless_message_does_not_stop_the_node(lone_node, rounds):
    """But for the one that tells it to leave."""
    node, random, statuses = lone_node(), Random(rounds), set()
    node.may_log_faults = True
    kinds = [kind for kind in KINDS if kind.__name__ != "Leave"]
    with linked(node) as link:
        for kind in kinds * rounds:
            payload = msgspec.msgpack.encode(example(inspect.type_info(kind), random))
            if "url=" not in repr(decoded(payload)):
                statuses.add(call(link, payload)[0])
    assert {0, 503} <= statuses
    assert node("PUT", "/buckets/b/keys/k", b"value").status == 204
    assert node("GET", "/buckets/b/keys/k").body == b"value"


def announcement(node, job, **fields):
    members = [node("GET", "/activity").json()["node"]]
    summary = msgspec.to_builtins(JobSummary(job, "senseless", "running", 0.0))
    return [
        "Announce",
        summary,
        {"type": "Plan", "id": job, "runtime": "", "members": members, "zones": [""], **fields},
    ]


@pytest.mark.parametrize("rounds", [150, pytest.param(800, marks=pytest.mark.slow)])
def test_a_senseless_plan_does_not_stop_the_node(lone_node, rounds):
    node, random, statuses = lone_node(), Random(rounds), set()
    node.may_log_faults = True
    with linked(node) as link:
        for number in range(rounds):
            plan = example(inspect.type_info(Plan), random)
            fields = {name: plan[name] for name in plan.keys() - {"id", "members", "zones"}}
            fields |= random.choice([{}, {"stages": []}])
            statuses.add(call(link, msgspec.msgpack.encode(announcement(node, f"{number:08}", **fields)))[0])
    assert statuses == {0, 400}
    eventually(lambda: not node("GET", "/activity").json()["running"])


def test_senseless_tasks_and_facts_cost_only_their_job(lone_node):
    """The second stage reads from a source that no node has."""
    node, random = lone_node(), Random(3)
    node.may_log_faults = True
    stages = [Stage("a", slots=1), Stage("b", shuffles=[0], runs_empty=True, source="nowhere")]
    with linked(node) as link:
        for job in (f"{number:08}" for number in range(60)):
            facts = example(inspect.type_info(Facts), random)
            messages = announcement(node, job, stages=stages), ["Facts", "", job, facts[3]]
            link.write(b"".join(HEADER.pack(len(m), 0) + m for m in map(msgspec.msgpack.encode, messages)))
            assert call(link, msgspec.msgpack.encode(Ended("f" * 8)))[0] == 0
    eventually(lambda: not node("GET", "/activity").json()["running"])
    assert "do not fit its Plan" in node.log and "Traceback" in node.log


@pytest.mark.parametrize("job", ["", "../blocks"])
def test_a_job_id_from_a_peer_is_no_path(lone_node, job):
    with linked(node := lone_node()) as link:
        for message in (Ended(job), Facts("", job, []), announcement(node, job, stages=[])):
            assert call(link, msgspec.msgpack.encode(message))[0] == 400


def test_a_frame_takes_memory_only_as_it_arrives(lone_node):
    node = lone_node()
    before = node.usage.memory_info().rss
    with linked(node) as large, linked(node) as too_large:
        for link, length in [(large, FRAME_BYTES_MAX), (too_large, FRAME_BYTES_MAX + 1)]:
            link.write(HEADER.pack(length, 1) + b"start")
            link.flush()
        assert too_large.read(1) == b""
        assert node.serves() and node.usage.memory_info().rss < before + 20_000_000


def test_noise_on_a_link_leaves_nothing_behind(lone_node):
    node, random = lone_node(), Random(2)
    descriptors = node.usage.num_fds() + 2  # Its spare workers may be yet to start.
    for _ in range(100):
        with linked(node) as link:
            link.write(bytes(random.randrange(4)) + random.randbytes(random.randrange(2000)))
    eventually(lambda: node.serves() and node.usage.num_fds() <= descriptors)


def test_a_data_directory_of_another_version_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format").write_text("ringmr 999\n")
    command = [sys.executable, "-m", "ringmr_node", "--port", "0", "--data", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode and "holds data of format 'ringmr 999', and this release reads" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["format"]
