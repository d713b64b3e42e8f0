"""A job's attempts that are not known to have ended, by task and by node. Their node may be dead. Pure."""

from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import AttemptId, Started, TaskId


class RunningAttempts:
    def __init__(self, changed: dict[TaskId, None]) -> None:
        """Each task that gains or loses an attempt is added to `changed`."""
        self.by_id: dict[AttemptId, Started] = {}
        self._by_task: dict[TaskId, dict[AttemptId, Started]] = {}
        self._by_node: dict[NodeId, dict[AttemptId, Started]] = {}
        self._ended: set[AttemptId] = set()  # News of an end may come before that of the start.
        self._changed = changed

    def add(self, started: Started) -> None:
        """An attempt's task narrows with each split, so of two reports the narrower stands."""
        known = self.by_id.get(started.attempt, started)
        if started.attempt not in self._ended and started.task.stop <= known.task.stop:
            self._drop(started.attempt)
            self.by_id[started.attempt] = started
            self._by_task.setdefault(started.task, {})[started.attempt] = started
            self._by_node.setdefault(started.node, {})[started.attempt] = started
            self._changed[started.task] = None

    def end(self, attempt: AttemptId) -> None:
        self._ended.add(attempt)
        self._drop(attempt)

    def _drop(self, attempt: AttemptId) -> None:
        if started := self.by_id.pop(attempt, None):
            del self._by_node[started.node][attempt], self._by_task[started.task][attempt]
            if not self._by_task[started.task]:
                del self._by_task[started.task]
            if not self._by_node[started.node]:
                del self._by_node[started.node]
            self._changed[started.task] = None

    def on(self, node: NodeId, boot: int) -> list[Started]:
        return [started for started in self._by_node.get(node, {}).values() if started.boot == boot]

    def count_at(self, task: TaskId, view: View) -> int:
        """Those whose process may still be at work."""
        if task not in self._by_task:
            return 0
        return sum(view.is_running(each.node, each.boot) for each in self._by_task[task].values())
