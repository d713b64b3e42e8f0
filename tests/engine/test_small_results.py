"""A small result comes with the reply to the submission, but only once the job's outcome is stored."""

import msgspec
import pytest

import ringmr
from ringmr.data.formats.query_rows import rows_in
from ringmr.model.sql import Accepted
from support.interfaces import eventually

PREFER = {"Prefer": "return=representation"}


def accepted(http, query, headers):
    reply = http("POST", "/sql?detach=true", {"query": query}, headers)
    return msgspec.json.decode(reply.body, type=Accepted)


def test_a_reply_that_has_a_result_has_the_stored_one(ring, http):
    replies = []

    def comes_at_once():
        replies.append(accepted(http, "SELECT random() AS x", PREFER))
        ring.job(replies[-1].id).wait()
        return replies[-1].finished

    eventually(comes_at_once)
    finished, job = replies[-1].finished, ring.job(replies[-1].id)
    assert finished.status == job.status() and finished.status.stored
    assert finished.result == job.manifest()
    assert len(rows_in(finished.result.blocks[0].inline)) == 1


def test_other_replies_have_none(ring, http, name):
    for query, headers in [
        ("SELECT 1", {}),
        ("SELECT random() FROM range(20000)", PREFER),
        (f'CREATE TABLE "{name}" AS SELECT 1', PREFER),
    ]:
        reply = accepted(http, query, headers)
        assert reply.finished is msgspec.UNSET
        assert ring.job(reply.id).wait().state == "done"


def test_a_deleted_job_forgets_the_result_that_came_with_it(ring):
    job = ring.range(1).submit(will_wait=True)
    job.wait()
    job.delete()
    with pytest.raises(ringmr.NotFound):
        job.manifest()


def test_a_chain_of_small_stages_has_one_task_in_each(ring):
    pairs = ring.range(1).flat_map(lambda _: [(key, 1) for key in range(50)])
    for _ in range(3):
        pairs = pairs.reduce_by_key("sum").map(lambda pair: (pair[0] // 2, pair[1]))
    assert sorted(pairs.reduce_by_key("sum").collect()) == [*((key, 8) for key in range(6)), (6, 2)]
    assert [stage.tasks for stage in ring.last_job.status().stages] == [1] * 5
