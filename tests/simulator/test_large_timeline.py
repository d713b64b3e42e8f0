"""The timeline of a job with very many attempts is built in turns. It and the status serve all who ask."""

import asyncio
from collections import Counter

from ringmr.model.manifest import Block
from ringmr_node.engine.decisions.facts import Abandoned, Run, Started, TaskId
from ringmr_node.engine.reports.timeline import BARS_MAX
from simulator.programs import Program
from simulator.scripted import on_a_ring
from simulator.workers import Operator

_ATTEMPTS = 20_000


def test_the_node_works_on_while_it_builds_one():
    async def request(node):
        plan = Program("map", Operator(keys=2), 1).spec(
            "abcdabcd", [Block("0" * 8, 0, 0, 1, _ATTEMPTS, b"x")]
        )
        node.engine.runner._dispatch = lambda: None  # Its only attempts are those below.
        await node.jobs.submit(plan, "toy", 0)
        job, facts = node.engine.jobs[plan.id], []
        for number in range(_ATTEMPTS):
            task, at = TaskId(0, 0, number // 2, _ATTEMPTS), job.summary.submitted + number / 100
            facts += Started(number, task, node.ring.me, 1, at=at), Abandoned(number, task, at=at + 0.005)
        job.learn([Run("elsewhere", 0, facts)])

        polls, turns = asyncio.gather(*(node.jobs.timeline(plan.id) for _ in range(3))), 0
        while not polls.done():
            turns += 1
            await asyncio.sleep(0)
        first = await node.jobs.outcome(plan.id)
        assert first is await node.jobs.outcome(plan.id)
        await asyncio.sleep(0.001)  # Here work takes no time, and so nothing is reused for long.
        assert first is not await node.jobs.outcome(plan.id)
        assert polls.result()[0] is not await node.jobs.timeline(plan.id)
        return turns, polls.result()

    async def script(world):
        turns, (timeline, *others) = await world.ask(request)
        assert turns > 20 and all(other is timeline for other in others)
        assert len(timeline.bars) <= BARS_MAX and timeline.seconds == 199.995
        attempts = Counter()
        for bar in timeline.bars:
            attempts[bar.rerun] += bar.attempts
        assert attempts == {False: _ATTEMPTS // 2, True: _ATTEMPTS // 2}

    on_a_ring(0, "a", script)
