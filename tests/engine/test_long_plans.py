"""A fact costs the same however many stages the plan has."""

import random
from unittest.mock import patch

import pytest

from ringmr.model.plan import Limit, Plan, Stage
from ringmr.model.sources import BlockSplit
from ringmr_node.engine.decisions.facts import Lost, Receipt
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.worker.protocol import Piece


def plan_of(upstreams, limits=()):
    stages = [
        Stage(
            f"stage {index}",
            scan=[] if upstream else [BlockSplit(0, 1, [])] * 2,
            shuffles=upstream,
            slots=2 if index + 1 < len(upstreams) else 0,
            limit=Limit(3, 4) if index in limits else None,
        )
        for index, upstream in enumerate(upstreams)
    ]
    return Plan("0" * 16, stages, "", members=["a"])


def receipt_for(progress, task, attempt):
    stage, pieces = progress.stages[task.stage], [Piece(slot, 0, 1, 0, 1) for slot in range(2)]
    unused = {"inline": None, "note": b"", "counters": {}, "log": "", "input_bytes": 0, "local_bytes": 0}
    return Receipt(
        attempt=attempt,
        task=task,
        node="a",
        time=attempt,
        basis=stage.basis,
        digest=attempt,
        pieces=pieces,
        seconds=0,
        quota=stage.quota(task) or 0,
        **unused,
    )


@pytest.mark.parametrize("limits", [(), (499,)])
def test_a_receipt_reaches_only_its_stage_and_the_next(limits):
    progress = Progress(plan_of([[], *([index] for index in range(499))], limits))
    receipts = 0
    assert not progress.decided
    with patch.object(progress, "_show", wraps=progress._show) as visit:
        while not progress.decided:
            progress.add(receipt_for(progress, next(progress.open_tasks()), receipts := receipts + 1))
    assert progress.complete
    assert visit.call_count <= 3 * receipts


@pytest.mark.parametrize("seed", range(30))
def test_following_facts_one_by_one_gives_what_all_at_once_would(seed):
    rng = random.Random(seed)
    upstreams = [rng.sample(range(index), min(index, rng.randint(0, 2))) for index in range(8)]
    plan = plan_of(upstreams, rng.sample(range(8), rng.randint(0, 2)))
    progress, facts = Progress(plan), []
    while not progress.decided:
        if facts and rng.random() < 0.05:
            gone = rng.choice(facts)
            facts.append(Lost(gone.attempt, gone.task))
        else:
            facts.append(receipt_for(progress, rng.choice(list(progress.open_tasks())), len(facts) + 1))
        progress.add(facts[-1])
        fresh = Progress(plan)
        for fact in facts:
            fresh.add(fact)
        assert sorted(progress.open_tasks()) == sorted(fresh.open_tasks())
        assert [each and each.chosen for each in progress.stages] == [
            each and each.chosen for each in fresh.stages
        ]
        assert progress.complete == fresh.complete
