"""Maps the reading of parts over a Spark cluster in place of this machine's cores, a file or partition to a task."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from lineagewatch_emit.searching.datasets import Listed, mark_of
from lineagewatch_emit.searching.executors import Envelope, Scanner, Task, run_task
from lineagewatch_emit.searching.keyring import Keyring
from lineagewatch_emit.searching.reading import Item, Reading, Result, Sought, Workers
from lineagewatch_emit.searching.ties import Ties
from lineagewatch_emit.sender import log
from lineagewatch_emit.stores.base import Dataset, Part, StoreOptions, Unread

try:
    from pyspark import SparkConf, SparkContext
    from pyspark.accumulators import AddingAccumulatorParam
except ImportError:
    raise ValueError("--spark needs the extra `spark`: pip install './producers[spark]' in a clone") from None

#: Results are sent and cached after each job.
_JOB_TASKS = 20_000
#: Once so many of a job's tasks have failed for good, the fault is the cluster's.
_MOST_FAILURES = 10
_FAILED = Unread("a part of it", "its Spark task failed: the executors' logs say why")
_NOT_RUN = Unread("a part of it", "Spark gave up before it was read: the driver's log says why")


class Cluster:
    """The program's Spark context, or one of its own. What cannot go to an executor is read by the `workers`."""

    def __init__(self, workers: Workers) -> None:
        self._workers, self._envelope, self._has_warned = workers, Envelope(), False
        self._stores: dict[Dataset, tuple[str, StoreOptions]] = {}
        self._is_own = SparkContext._active_spark_context is None
        try:
            self._spark = SparkContext.getOrCreate(SparkConf().setIfMissing("spark.app.name", "lineagewatch search"))
            self._job(None, {0: None}, {})
        except Exception as error:  # No key has left yet, so Spark's words can be shown.
            self.close()
            causes = re.findall(r"^[\w.]+Error: (.+)", str(error), re.MULTILINE) or str(error).splitlines()
            raise ValueError(f"Spark cannot run a search: {next(iter(causes), type(error).__name__)}") from None

    def close(self) -> None:
        if self._is_own and (spark := SparkContext._active_spark_context):
            spark.stop()

    def note_store(self, given: str, options: StoreOptions, datasets: Iterable[Dataset]) -> None:
        # An executor has another working directory.
        self._stores |= dict.fromkeys(datasets, (given if "://" in given else os.path.abspath(given), options))

    def of_parts(
        self, work: Callable[[Workers, Part], Result], dataset: Dataset, parts: Sequence[Part]
    ) -> Iterator[Result | Unread]:
        """Work on each of a dataset's parts, as `Workers.of_parts` does, but on the executors."""
        for start in range(0, len(parts), _JOB_TASKS):
            some = parts[start : start + _JOB_TASKS]
            tasks = {
                at: self._task(dataset, part)
                for at, part in enumerate(some)
                if len(some) > 1 and self._may_send(dataset, part)
            }
            answers = self._map(work, tasks)
            yield from self._workers.each(partial(_answer, answers, partial(work, self._workers)), enumerate(some))

    def scanned(
        self,
        read: Callable[[tuple[Item, Listed, str, Part | None]], tuple[Item, Listed, str, Part | None, Reading]],
        due: Iterator[tuple[Item, Listed, str, Part | None]],
        keyring: Keyring,
        sought: Sought,
        ties: Ties,
    ) -> Iterator[tuple[Item, Listed, str, Part | None, Reading]]:
        """Give the reading of each part that is due, in order. `read` reads one here that no executor can."""
        while some := list(islice(due, _JOB_TASKS)):
            positions = {own: at for at, own in enumerate(dict.fromkeys(own for _, own, _, _ in some))}
            tasks = {
                at: self._task(own.dataset, part, positions[own])
                for at, (_, own, _, part) in enumerate(some)
                if part and self._may_send(own.dataset, part)
            }
            done = {}
            # An executor does not know the tables that others meet. If those tie more columns, it reads once more.
            for _ in range(2):
                answers, again = self._map(Scanner(keyring, ties, list(positions)), tasks), {}
                for at, answer in sorted(answers.items()):
                    reading, met = (Reading(unread=[answer]), []) if isinstance(answer, Unread) else answer
                    agreed = [some[at][1].met(shape, seen, sought, ties) == tied for shape, seen, tied in met]
                    if all(agreed):
                        done[at] = (*some[at], reading)
                    elif (part := some[at][3]) and self._workers.budget.prepays(part.size):
                        again[at] = tasks[at]
                tasks = again
            yield from self._workers.each(partial(_answer, done, read), enumerate(some))

    def _may_send(self, dataset: Dataset, part: Part) -> bool:
        """A database's table stays: it is one query, and executors would open more connections than it allows."""
        is_file = bool(part.version and part.size and part.key)
        return (is_file or dataset.name.namespace.startswith("kafka://")) and self._workers.budget.prepays(part.size)

    def _task(self, dataset: Dataset, part: Part, *arguments: object) -> Task:
        return Task(*self._stores[dataset], dataset.name, mark_of(part), arguments)

    def _map(self, work: object, tasks: dict[int, Task]) -> dict[int, Any]:
        """Give each task's answer, or why it is unread. Those that are left out are for the driver."""
        answers: dict[int, Any] = {}
        for _ in range(_MOST_FAILURES):
            if not (left := {at: task for at, task in tasks.items() if at not in answers}):
                break
            try:
                self._job(work, left, answers)
            except Exception as error:
                # One task that fails for good ends the job. The others that were not done get a new one.
                if not (failed := re.search(r"Task (\d+) in stage \S+ failed \d+ times", str(error))):
                    break
                answers.setdefault(list(left)[int(failed[1])], _FAILED)
        if None in answers.values() and not self._has_warned:
            self._has_warned = True
            log.warning("Some files have changed, or differ on the executors. The driver reads them")
        return {at: answer for at in tasks if (answer := answers.get(at, _NOT_RUN)) is not None}

    def _job(self, work: object, tasks: dict[int, Any], answers: dict[int, Any]) -> None:
        """Run one job. Its answers come by an accumulator, which unlike `collect` keeps them if the job fails."""
        envelope = self._envelope
        shared = self._spark.broadcast(envelope.seal(work))
        sealed = self._spark.accumulator([], AddingAccumulatorParam([]))
        try:
            each = self._spark.parallelize(list(map(envelope.seal, tasks.items())), len(tasks))
            each.foreach(partial(run_task, envelope.salt, shared, sealed))
        finally:
            answers.update((at, envelope.unseal(answer)) for at, answer in sealed.value)
            sealed.value = []
            shared.destroy()


def _answer(answers: dict[int, Any], work: Callable[[Item], Result], task: tuple[int, Item]) -> Result:
    answer: Result = answers[task[0]] if task[0] in answers else work(task[1])
    return answer
