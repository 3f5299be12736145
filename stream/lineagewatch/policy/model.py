"""The keys of the policy file. Each key's `#:` comment is its entry in the manual: see ops/reference.py."""

from collections.abc import Iterator, Sequence
from datetime import date
from hashlib import sha256
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer, model_validator

from lineagewatch.common.times import DAY, HOUR, MINUTE, parse_duration
from lineagewatch.events.facets.base import text
from lineagewatch.policy.documents import KeyPath
from lineagewatch.policy.imports.model import Declarations
from lineagewatch.policy.laws import BUILT_IN, Law, law_key, over_built_in


def _duration(value: object) -> int:
    return parse_duration(str(value))


def _positive(duration: int) -> int:
    if not duration:
        raise ValueError("must be longer than nothing; leave the key out to expect no runs")
    return duration


def _rotation(duration: int) -> int:
    if not duration:
        raise ValueError("give the time within which each backup is deleted, such as 35d")
    return duration


def _one_or_many(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _tag_values(value: object) -> tuple[str, ...]:
    values = tuple(map(text, _one_or_many(value)))
    if not values or not all(values):
        raise ValueError("a tag needs a value, or a list of values")
    return values


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone such as Europe/Berlin") from None
    return name


def _whole_name(name: str) -> str:
    if not name or "*" in name:
        raise ValueError("an alias joins namespaces, folders or whole names, and takes no wildcard")
    return name


def _source_name(name: str) -> str:
    # A pattern that matches nothing would demand nothing, and each new table would reopen every past request.
    if "/" not in name or "*" in name:
        raise ValueError("a source is one dataset, as namespace/name, and takes no wildcard")
    return name


def _spell_duration(micros: int) -> str:
    return f"{micros // 1000}.{micros % 1000:03}ms"


# In microseconds. Written `15m`, `24h` or `7d`.
Duration = Annotated[int, BeforeValidator(_duration), PlainSerializer(_spell_duration)]
_Name = Annotated[str, AfterValidator(_whole_name)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]


class PolicySection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {} if value is None else value
        return {key: one for key, one in value.items() if one not in (None, "") or key not in cls.model_fields}


class ControllerSettings(PolicySection):
    #: The controller's name.
    name: str = ""
    #: Its contact details.
    contact: str = ""
    #: Its representative under Art. 27 GDPR.
    representative: str = ""
    #: Its data protection officer.
    dpo: str = ""
    #: The joint controllers under Art. 26 GDPR.
    joint_controllers: Texts = ()


class Transfer(PolicySection):
    """A transfer to a third country or an international organisation."""

    #: A third country or an international organisation.
    country: str
    #: Who gets the data there.
    recipient: str = ""
    #: Those under Art. 46 GDPR. With them, `enforce: [residency]` allows the transfer.
    safeguards: str = ""


def _transfers(value: object) -> object:
    return [{"country": entry} if isinstance(entry, str) else entry for entry in _one_or_many(value)]


class Disclosure(PolicySection):
    """The items of an Art. 30 record that no lineage carries. An empty list says "none"; None says nothing."""

    #: To whom data is disclosed; `[]` says nobody. Each is owed a notice of an erasure of data that it got.
    recipients: Texts | None = None
    #: The transfers to third countries; `[]` says none. A country alone will do.
    transfers: Annotated[tuple[Transfer, ...], BeforeValidator(_transfers)] | None = None
    #: The measures under Art. 32 GDPR.
    security_measures: Texts | None = None


class DatasetSettings(PolicySection):
    #: Its classification, where the events give none; also `residency` and `retention`.
    tags: dict[str, Annotated[tuple[str, ...], BeforeValidator(_tag_values)]] | None = None
    #: How jobs write it, where the events do not say.
    writes: Literal["append", "replace", "view"] | None = None
    #: Data leaves it by itself after this long, as from a Kafka topic. Requests wait for that.
    expires: Duration | None = None
    #: It is a backup that is beyond use, and each is deleted within this time. Requests do not wait for that.
    backup: Annotated[Duration, AfterValidator(_rotation)] | None = None
    #: How long its old versions keep removed rows.
    history: Duration | None = None
    #: Whether a DROP deletes its files, where the events leave that in doubt. Untrue of an external table.
    drop_deletes: bool | None = None
    #: It is reloaded from a place that no event names, such as a seed file, and people are erased there first.
    unreported_inputs: Literal["clean"] | None = None
    #: Why the law requires keeping it. It is then exempt from erasures.
    hold: str | None = None
    #: The only purposes for which its data, and every copy, may be read. `[]` allows none.
    purposes: Texts | None = None
    #: Why the `purposes` and the personal columns of its inputs do not bind it.
    declassified: str | None = None
    #: It gets no classification or retention alert, opens no erasure, and is no source by default. Data still passes
    #: through it, and it still gets verdicts.
    ignore: bool | None = None
    #: Who gets its alerts, where the events name nobody.
    owner: str | None = None


class JobSettings(Disclosure):
    #: Used where the run gives none.
    purpose: str | None = None
    #: Used where the run gives none.
    legal_basis: str | None = None
    #: The business domain that it belongs to.
    domain: str | None = None
    #: How often it should send an event.
    expect_every: Annotated[Duration, AfterValidator(_positive)] | None = None
    #: Its activity in the Art. 30 record. By default, jobs are grouped by purpose and legal basis.
    activity: str | None = None
    #: Why it is no part of that record. It is listed as left out, and its alerts stay.
    out_of_scope: str | None = None
    #: It gets no alert on its purpose, its flows or its silence.
    ignore: bool | None = None
    #: Who gets its alerts, where the events name nobody.
    owner: str | None = None


class ActivitySettings(Disclosure):
    """Processing that emits no lineage."""

    #: What the record calls it.
    name: str
    #: Why it is done.
    purpose: str = ""
    #: Its basis under Art. 6 GDPR.
    legal_basis: str = ""
    #: Who answers for it.
    owner: str = ""
    #: Its business domain.
    domain: str = ""
    #: Whose data it uses.
    subjects: Texts = ()
    #: Which kinds of data.
    data_categories: Texts = ()
    #: Those under Art. 9 GDPR.
    special_categories: Texts = ()
    #: Where the data is kept.
    residency: Texts = ()
    #: For how long.
    retention: Texts = ()
    #: Its inputs.
    reads: Texts = ()
    #: Its outputs.
    writes: Texts = ()


class ErasureSettings(PolicySection):
    #: Patterns of the jobs whose every run is an erasure.
    jobs: Texts = ()
    #: Patterns of the datasets whose every DROP or TRUNCATE is an erasure.
    datasets: Texts = ()
    #: The datasets that every erasure must cover, without wildcards. By default, each personal dataset that has none of
    #: the same people upstream.
    sources: Annotated[tuple[Annotated[str, AfterValidator(_source_name)], ...], BeforeValidator(_one_or_many)] = ()
    #: How long pipelines get to rebuild the copies before an erasure alerts.
    warn_after: Duration = 24 * HOUR
    #: How long before the deadline an alert fires for a request on which nothing was erased.
    remind_before: Duration = 14 * DAY
    #: How long before the deadline the alert turns critical.
    critical_before: Duration = 7 * DAY
    #: How long a person is still sought after the request is complete and its last backup has expired. A search with
    #: `--url` then forgets their keys.
    watch_for: Duration = 180 * DAY
    #: With `seen`, a request is complete only once a search has seen every copy clear.
    require: Literal["reported", "seen"] = "reported"
    #: The recipients that get no notice of an erasure.
    in_house: Texts = ()
    #: Requests that were opened before this day need no notices.
    notify_since: date | None = None
    #: The law of a request that states none.
    law: Annotated[str, AfterValidator(law_key)] = "gdpr"
    #: Who gets erasure alerts. By default, the erasing job's owner.
    owner: str | None = None


class FoldSettings(PolicySection):
    """Globs whose matches are one job or one dataset, named by the glob."""

    #: All jobs that match one of these patterns are one job.
    jobs: Texts = ()
    #: All datasets that match one of these patterns are parts of one dataset.
    datasets: Texts = ()


class ImportEntry(PolicySection):
    """A file, or a glob of files, that is read as it is."""

    #: From the policy's folder. It may have `*` and `**`.
    path: str
    #: The server or bucket that the file is about, as the events spell it. It overrules the file's own.
    namespace: str = ""


class LetterTemplate(PolicySection):
    #: A file with the blocks that replace ours.
    path: str
    text: str = ""  # Loading fills it in, so that it goes wherever the policy goes.


def _template(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


def _import_entries(value: object) -> object:
    return [{"path": entry} if isinstance(entry, str) else entry for entry in _one_or_many(value)]


def _mapped_to(value: object) -> object:
    if isinstance(value, dict) and value:
        return {str(key): _tag_values(values) for key, values in value.items()}
    if not isinstance(value, str) or not value.strip():
        raise ValueError("expected a tag's key such as `pii`, or tags such as `{pii: true}`")
    return value


#: The words that stand for a value in an alert's fix, and what belongs there. Pasted unchanged, they say nothing.
PLACEHOLDERS = {
    "WHOSE_DATA": "whose data it holds, such as customer, or none",
    "PURPOSE": "the purpose",
    "BASIS": "the legal basis",
    "RIGHT_NAME": "the name under which pipelines know the dataset",
    "DURATION": "a duration such as 7d",
    "SAFEGUARDS": "the safeguards under Art. 46, such as standard contractual clauses",
    "WHY": "the reason",
}
# How many keys and list items deep a value can lie in each section that an alert's lines may be pasted into.
_DEPTHS = {"datasets": 3, "jobs": 4, "aliases": 1, "transfers": 2}


def placeholders_in(document: Any) -> Iterator[tuple[KeyPath, str]]:
    """Yield the keys that lead to each placeholder in a policy as YAML gives it, and the placeholder."""
    if isinstance(document, dict):
        for section, depth in _DEPTHS.items():
            yield from _found(document.get(section), (section,), depth)


def without_placeholders(document: Any) -> Any:
    """Return the policy without them. An entry with nothing else goes too, since it would vouch for its name."""
    if not isinstance(document, dict):
        return document
    return {key: _pruned(value, _DEPTHS.get(key, 0)) for key, value in document.items()}


def _placeholder(value: Any) -> str | None:
    """Return the placeholder that the value is, or that a list holds alone."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    return value.strip() if isinstance(value, str) and value.strip() in PLACEHOLDERS else None


def _found(value: Any, place: KeyPath, depth: int) -> Iterator[tuple[KeyPath, str]]:
    if word := _placeholder(value):
        yield place, word
    elif depth and isinstance(value, dict):
        for key, inner in value.items():
            yield from _found(inner, (*place, str(key)), depth - 1)
    elif depth and isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _found(inner, (*place, index), depth - 1) if isinstance(inner, dict) else ()


def _pruned(value: Any, depth: int) -> Any:
    if depth and isinstance(value, list):
        return [_pruned(inner, depth - 1) for inner in value]
    if not depth or not isinstance(value, dict):
        return value
    kept = {}
    for key, inner in value.items():
        rest = _pruned(inner, depth - 1)
        emptied = bool(inner) and not rest
        if not emptied and not _placeholder(inner):
            kept[key] = rest
    return kept


class Policy(Disclosure):
    """The Art. 30 items at this level hold for every activity that does not give its own."""

    #: Whom the reports and letters name as the controller. A name alone will do.
    controller: Annotated[
        ControllerSettings, BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value)
    ] = ControllerSettings()
    #: How long a new dataset may be unclassified, and how long a run may be unfinished before its purpose is judged.
    grace: Duration = 15 * MINUTE
    #: These tags then raise alerts.
    enforce: Annotated[tuple[Literal["residency", "retention"], ...], BeforeValidator(_one_or_many)] = ()
    #: What holds for the datasets that match a pattern.
    datasets: dict[str, DatasetSettings] = {}
    #: What holds for the jobs that match a pattern.
    jobs: dict[str, JobSettings] = {}
    #: Names that change with every run.
    fold: FoldSettings = FoldSettings()
    #: Each first name is the same namespace, folder, schema or dataset as the second.
    aliases: dict[_Name, _Name] = {}
    #: A deadline is the end of a day in this zone, such as `Europe/Berlin`, and times are shown in it.
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    #: How requests are opened, timed and completed.
    erasure: ErasureSettings = ErasureSettings()
    #: Further laws, or changes to `gdpr`, `uk_gdpr` and `ccpa`, which keep what an entry leaves out.
    laws: Annotated[dict[str, Law], BeforeValidator(over_built_in)] = {}
    #: An operator's word that could close a request, or put off its deadline, needs a second person.
    four_eyes: bool = False
    #: The business domains that should have lineage. The Art. 30 record points out a silent one.
    domains: Texts = ()
    #: Processing that emits no lineage, for the Art. 30 record.
    activities: tuple[ActivitySettings, ...] = ()
    #: Files that declare tags, owners, purposes and flows. A path alone will do.
    imports: Annotated[tuple[ImportEntry, ...], BeforeValidator(_import_entries)] = ()
    #: Translates a team's own tags into those that classify.
    mapping: dict[str, Annotated[str | dict[str, tuple[str, ...]], BeforeValidator(_mapped_to)]] = {}
    #: A file with the values that tags may have.
    vocabulary: str = ""
    #: Your own words for the reply and the notice, by language. A path alone will do.
    letters: dict[Literal["en", "de"], Annotated[LetterTemplate, BeforeValidator(_template)]] = {}
    #: What the imports say. No file has this key: it is here so that it goes wherever the policy goes.
    declared: Declarations = Declarations()

    @model_validator(mode="before")
    @classmethod
    def _placeholders_are_absent(cls, value: Any) -> Any:
        return without_placeholders(value)

    @model_validator(mode="after")
    def _default_law_is_known(self) -> Self:
        if self.erasure.law not in self.known_laws:
            raise ValueError(f"`erasure.law` is {self.erasure.law}, and the laws are {', '.join(self.known_laws)}")
        return self

    @property
    def known_laws(self) -> dict[str, Law]:
        return BUILT_IN | self.laws

    def find_law(self, written: str) -> str | None:
        """Return the key of a law, given that or its name in any spelling."""
        keys = {law_key(law.name): key for key, law in self.known_laws.items()} | {key: key for key in self.known_laws}
        return keys.get(law_key(written))

    def digest(self) -> str:
        """Return a hash that is the same for policies that differ only in comments and layout."""
        return sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()


_NOTHING = DatasetSettings()


def relimited_patterns(old: Policy, new: Policy) -> set[str] | None:
    """Return the patterns under `datasets` that came, went or got other `purposes`. None if more than that changed."""
    if old.model_copy(update={"datasets": new.datasets}) != new:
        return None
    changed = {
        key for key in old.datasets.keys() | new.datasets.keys() if old.datasets.get(key) != new.datasets.get(key)
    }
    return changed if changed and _others(old, changed) == _others(new, changed) else None


def _others(policy: Policy, changed: set[str]) -> list[tuple[str, DatasetSettings]]:
    """Return the entries in their order, which matters, without the purposes of the changed ones."""
    entries = []
    for pattern, settings in policy.datasets.items():
        if pattern not in changed:
            entries.append((pattern, settings))
        elif (rest := settings.model_copy(update={"purposes": None})).model_dump() != _NOTHING.model_dump():
            entries.append((pattern, rest))
    return entries
