"""The open tasks that no live node is at, sorted by how near their input is to this node. Pure.

It follows the changes in a job's progress, so that choosing a task costs the same however many there are.
"""

from collections import OrderedDict

from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import TaskId
from ringmr_node.engine.decisions.owners import Owners
from ringmr_node.engine.decisions.progress import Progress

_AT_ONCE = 2000  # So many tasks of a stage are sorted in one call. Past this, the rest wait for the next.

# A dict would be slow to read from the front, which is where tasks are taken.
Tasks = OrderedDict[TaskId, None]


class StageBacklog:
    def __init__(self, open_tasks: dict[TaskId, None]) -> None:
        self.source = open_tasks
        self.unsorted = list(reversed(open_tasks))
        self.own: Tasks = OrderedDict()
        self.near: Tasks = OrderedDict()  # Another node owns them, and their input is here too.
        self.far: Tasks = OrderedDict()

    def __len__(self) -> int:
        return len(self.unsorted) + len(self.own) + len(self.near) + len(self.far)


class Backlog:
    def __init__(self, progress: Progress, owners: Owners) -> None:
        self._progress = progress
        self._owners = owners
        self._view: View | None = None
        self._stages: dict[int, StageBacklog] = {}

    def of_stages(self, view: View) -> dict[int, StageBacklog]:
        """For each stage that has open tasks, the last one first."""
        known = self._stages if view is self._view else {}
        self._view, self._stages = view, {}
        for index, stage in self._progress.open_stages.items():
            is_current = index in known and known[index].source is stage.open
            backlog = self._stages[index] = known[index] if is_current else StageBacklog(stage.open)
            for _ in range(min(_AT_ONCE, len(backlog.unsorted))):
                self._sort(view, backlog.unsorted.pop())
        for task in self._progress.take_changed_tasks():
            if task.stage in self._stages:
                self._sort(view, task)
        return self._stages

    def _sort(self, view: View, task: TaskId) -> None:
        backlog = self._stages[task.stage]
        if task not in backlog.source or self._progress.running.count_at(task, view):
            for tasks in (backlog.own, backlog.near, backlog.far):
                tasks.pop(task, None)
            return
        owning = self._owners.of_task(view, task.stage, task.unit)
        tasks = backlog.own if owning[0] == view.me else backlog.near if view.me in owning else backlog.far
        tasks[task] = None
        if task[:2] in self._progress.struck:  # If it is going to fail the job, it should do so soon.
            tasks.move_to_end(task, last=False)
