"""One run of a declared job: what it read and wrote, from START to its end."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from openlineage.client.uuid import generate_new_uuid

from lineagewatch_emit.events import AssertionResult, Dataset, Job, run_event
from lineagewatch_emit.parent import parent_run
from lineagewatch_emit.sender import Sender, log
from lineagewatch_emit.values import Mode, Name, Named, StatedTag, Tags, mode_of, name_of, tags_of, text_of


@dataclass(frozen=True)
class RunPlan:
    """What is known before a run starts, already checked."""

    job: Job
    inputs: list[Dataset] = field(default_factory=list)
    outputs: list[Dataset] = field(default_factory=list)
    tags: Mapping[Name, list[StatedTag]] = field(default_factory=dict)
    mode: Mode | None = None
    #: The outputs again, once for each further part of a batch of requests that one event cannot hold.
    more_outputs: list[list[Dataset]] = field(default_factory=list)


class Run:
    """A running job. What is added here goes out with its COMPLETE or FAIL. Threads may share it."""

    def __init__(self, plan: RunPlan) -> None:
        self.id = str(generate_new_uuid())
        self._plan = plan
        self._parent = parent_run()
        self._inputs = {dataset.name: replace(dataset) for dataset in plan.inputs}
        self._outputs = {dataset.name: replace(dataset) for dataset in plan.outputs}
        self._lock = threading.Lock()
        self._ended = False
        self._sender = Sender()

    def reads(
        self,
        dataset: Named,
        *,
        tags: Tags | None = None,
        version: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        """Add an input, or say more about one. `version` is usually a `fingerprint` of what was read."""
        self._add(self._inputs, dataset, tags, version, columns, None)

    def writes(
        self,
        dataset: Named,
        *,
        mode: Mode | None = None,
        tags: Tags | None = None,
        version: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        """Add an output, or say more about one. `mode` overrides the job's for this dataset."""
        self._add(self._outputs, dataset, tags, version, columns, mode_of(mode))

    def _add(
        self,
        datasets: dict[Name, Dataset],
        dataset: Named,
        tags: Tags | None,
        version: str | None,
        columns: Mapping[str, str] | None,
        mode: Mode | None,
    ) -> None:
        name, checked_tags, version = name_of(dataset), tags_of(tags or {}), text_of(version, "version")
        types = {str(column): str(kind) for column, kind in dict(columns or {}).items()}
        with self._lock:
            if self._ended:
                raise RuntimeError(f"cannot add {name}: this run of {self._plan.job.name} has ended")
            known = datasets.setdefault(name, Dataset(name))
            known.tags = checked_tags or known.tags
            known.version = version or known.version
            known.columns = types or known.columns
            known.mode = mode or known.mode

    def _checked(self, output: Name, results: Iterable[AssertionResult]) -> None:
        with self._lock:
            self._outputs[output].assertions = tuple(results)

    def _start(self) -> None:
        self._send("START")
        for outputs in self._plan.more_outputs:
            self._sender.send(run_event("RUNNING", self.id, self._plan.job, [], outputs, None, self._parent))

    def _end(self, error: str | None = None) -> None:
        with self._lock:
            self._ended = True
        for name in sorted(self._plan.tags.keys() - self._inputs.keys() - self._outputs.keys()):
            log.warning("%s classifies %s, but neither read nor wrote it", self._plan.job.name, name)
        self._send("FAIL" if error else "COMPLETE", error)
        self._sender.close()

    def _send(self, state: str, error: str | None = None) -> None:
        inputs = self._with_defaults(self._inputs.values(), None)
        outputs = self._with_defaults(self._outputs.values(), self._plan.mode)
        self._sender.send(run_event(state, self.id, self._plan.job, inputs, outputs, error, self._parent))

    def _with_defaults(self, datasets: Iterable[Dataset], mode: Mode | None) -> list[Dataset]:
        return [
            replace(each, tags=each.tags or self._plan.tags.get(each.name, []), mode=each.mode or mode)
            for each in datasets
        ]
