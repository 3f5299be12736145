"""How often each job is expected, by the policy and by the freshness that imports promise."""

from collections.abc import Iterable

from lineagewatch.policy.patterns import PolicyIndex, plain_name
from lineagewatch.state.graph import Graph


class Expectations:
    def __init__(self, graph: Graph, policy: PolicyIndex) -> None:
        self._graph = graph
        self._policy = policy
        entries, declared = policy.policy.jobs, policy.policy.declared
        self._promised = {dataset.name for dataset in declared.datasets if dataset.expect_every}
        intervals = [job.expect_every for job in entries.values()] + [job.expect_every for job in declared.jobs]
        #: Whether any job is expected at all.
        self.asked = bool(self._promised) or any(intervals)
        # The jobs that the policy names plainly, by the place of their entry, and those that an import names.
        names = {place: plain_name(pattern) for place, pattern in enumerate(entries) if self.asked}
        self._listed = {place: name for place, name in names.items() if name}
        #: Those of them that have sent nothing under any name.
        self.unseen = {*self._listed.values(), *(job.name for job in declared.jobs if job.emits and job.expect_every)}
        self._writers: dict[str, str] = {}  # of the promised datasets: the job that last wrote each
        self._promises: dict[str, dict[str, int]] = {}  # by that job and dataset
        self.cross_off(graph.store.jobs)
        self.follow_writers(map(graph.resolve, self._promised))

    def every(self, job: str) -> int | None:
        """Return the job's own `expect_every`, or else the shortest promise of a dataset that it was last to write."""
        return self._policy.job(job).expect_every or min(self._promises.get(job, {}).values(), default=None)

    def cross_off(self, jobs: Iterable[str]) -> set[str]:
        """Note that these jobs have sent events. Return the names that were unseen until now."""
        seen: set[str] = set()
        for job in jobs if self.unseen else ():
            seen.update(self._listed[place] for place in self._policy.job_matches(job) if place in self._listed)
            seen.update(declared.name for declared in self._policy.declared.jobs(job))
        seen &= self.unseen
        self.unseen -= seen
        return seen

    def follow_writers(self, datasets: Iterable[str]) -> set[str]:
        """Look again at who writes these datasets. Return the jobs that gave up or took over a promise."""
        graph, jobs = self._graph, set()
        for dataset in datasets if self._promised else ():
            if former := self._writers.pop(dataset, None):
                del self._promises[former][dataset]
                jobs.add(former)
            declared = self._policy.declared.datasets(graph.aliases.names(dataset)) if dataset in graph else []
            promises = [promise.expect_every for promise in declared if promise.expect_every]
            if promises and (write := graph.record(dataset).last_write):
                self._writers[dataset] = write.job
                self._promises.setdefault(write.job, {})[dataset] = min(promises)
                jobs.add(write.job)
        return jobs
