"""Points out a completion in time that rests on something which was said only after the deadline."""

from collections.abc import Iterator

from lineagewatch.policy.model import DatasetSettings, Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.model import Note, in_brief
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import ErasureReport

_MOST_NAMED = 3


def hindsight_notes(snapshot: Snapshot, erasure: ErasureReport, say: Words) -> Iterator[Note]:
    if names := _attested_late(erasure):
        text = say("Declared as erased only after the deadline: {names}.", names=in_brief(names, _MOST_NAMED, say))
        yield Note(text, "warn")
    if names := _resettled(snapshot, erasure):
        text = say(
            "These verdicts rest on settings that the policy got only after the deadline: {names}. "
            "A dossier as of the deadline shows how the request stood then.",
            names=in_brief(names, _MOST_NAMED, say),
        )
        yield Note(text, "warn")


def _attested_late(erasure: ErasureReport) -> list[str]:
    notes = [note for note in erasure.operator_notes if note.at and note.time > erasure.deadline]
    late = {(name, note.at) for note in notes for name in note.datasets}
    return [
        verdict.dataset
        for verdict in erasure.datasets
        if verdict.origin == "declared"
        and any((name, verdict.evidence.time) in late for name in (verdict.dataset, *verdict.aliases))
    ]


def _resettled(snapshot: Snapshot, erasure: ErasureReport) -> list[str]:
    if (recorded := snapshot.policy_on_record(erasure.deadline)) is None or snapshot.manifest.as_of <= erasure.deadline:
        return []
    then, now = PolicyIndex(Policy.model_validate_json(recorded["document"])), PolicyIndex(snapshot.policy)
    return [
        verdict.dataset
        for verdict in erasure.datasets
        if verdict.origin == "asserted"
        and _deciding(then.dataset(names := [verdict.dataset, *verdict.aliases])) != _deciding(now.dataset(names))
    ]


def _deciding(settings: DatasetSettings) -> DatasetSettings:
    return settings.model_copy(update={"owner": None})
