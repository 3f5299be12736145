"""What each column of a snapshot means. The file carries these as comments, which no hash covers."""

from pydantic import BaseModel

from lineagewatch.reports.snapshot.tables import CONTENT, TRAIL
from lineagewatch.rules.erasure import model

# These tables hold the API's answers, whose fields have their descriptions already.
_ANSWERS: dict[str, type[BaseModel]] = {
    "erasures": model.ErasureReport,
    "verdicts": model.DatasetVerdict,
    "erasure_steps": model.NextStep,
    "erasure_commands": model.OperatorNote,
    "matches": model.SearchMatch,
    "notices": model.RecipientNotice,
    "erasure_stores": model.SearchedStore,
}

_ORIGIN = "`emitted` by a pipeline, `asserted` in the policy, or `declared` by a person."
_IN_ANY_TABLE = {
    **dict.fromkeys(("origin", "owner_origin", "domain_origin", "purpose_origin", "legal_basis_origin"), _ORIGIN),
    **dict.fromkeys(("dataset", "source", "target"), "A name in `datasets`."),
    **dict.fromkeys(("first_seen", "first_event"), "The time of the first event."),
    **dict.fromkeys(("last_seen", "last_event"), "The time of the last event."),
    "job": "A name in `jobs`.",
    "run": "The id of that job's run.",
    "erasure": "An id in `erasures`.",
    "ordinal": "The row's place in its list.",
    "role": "`read` or `write`.",
    "column_name": "NULL for the whole dataset.",
    "fingerprint": "An alert's id. It is the same for as long as its kind and subject are.",
    "verified": "A named token or a trusted proxy gave the operator's name. If false, it was typed.",
    "policy_hash": "The same for policies that differ only in comments and layout.",
    "document": "The policy as JSON, without its defaults.",
    "wording": "JSON from which a report words the advice in its language: keys of sentences, and their values.",
    "path_omitted": "How many datasets are left out after the first of `path`.",
}

_OWN = {
    "datasets": {
        "name": "`namespace/name`, as it is shown.",
        "aliases": "Its other names.",
        "type": "TABLE, VIEW and so on, as last reported.",
        "classified_by": "The origin of its classification. NULL if it is unclassified.",
        "personal": "NULL where no tag settles it.",
        **dict.fromkeys(("temporary", "dropped", "ignored"), "If true, it needs no classification."),
        "legal_hold": "The policy's `hold`.",
        "expires_seconds": "The policy's `expires`.",
        "owner": "Its own, or that of the job that last wrote it.",
        "phantom": "A dbt test names it, and nothing shows that it exists. The Art. 30 record leaves it out.",
    },
    "columns": {"ordinal": "From 1.", "name": "A nested field is named `parent.child`."},
    "tags": {"stands": "False for a tag of the policy that the events overrule."},
    "jobs": {
        "name": "`namespace/name`.",
        "purpose": "From the judged run, or else the policy.",
        "legal_basis": "A valid basis in its one spelling, or else whatever was stated.",
        "judged_run": "The run whose purpose counts; while there is none, the newest. NULL with only JobEvents.",
        "policy_purpose": "What the policy says, even where a run overrules it.",
        "is_parent": "Whether runs name it as their parent.",
        "ignored": "Whether the policy ignores it.",
        **dict.fromkeys(("recipients", "transfers", "security_measures"), "From the policy. An empty list says none."),
    },
    "job_datasets": {"runs": "Over all events. With 0, only a JobEvent says so."},
    "edges": {"job": "NULL for a rename by a DatasetEvent."},
    "column_edges": {
        "target_column": "NULL for the whole output.",
        "direct": "False if the source only filters, joins or sorts.",
    },
    "runs": {
        "id": "In lower case. A run is a job with an id.",
        "status": "`completed`, `failed` or `unfinished`.",
        "ended_at": "An unfinished run ends at its last event.",
        **dict.fromkeys(("purpose", "legal_basis"), "Emitted by the run or an ancestor."),
    },
    "run_notes": {
        "key": "`model_version`, `code_version`, `code_repository`, `code_url`, `code_path`, `code_branch`, "
        "`integration`, `job_type`, or `provenance.KEY` for a plain value of the facet `cordata_provenance`."
    },
    "run_versions": {"version": "From the facet `version`."},
    "assertions": {"assertion": "From the facet `dataQualityAssertions`.", "checked_at": "The run's end."},
    "erasures": {
        "status": "`open`, `complete`, `withdrawn`, `held`, `answered` or `refused`.",
        "opened_by": "`facet`, `erasure_job`, `erasure_dataset`, `source_emptied`, `operator`, `count` or `search`.",
        "job": "The job whose run opened it.",
        "kind": "`erasure` or `access`.",
    },
    "verdicts": {
        "state": "`stale`, `unverified`, `cleared` or `exempt`.",
        "shown_at": "The time of the evidence, which `job` and `run` name.",
    },
    "erasure_commands": {
        "action": "The command's word, such as `attest`.",
        "erased_at": "When the operator says that the datasets were erased.",
    },
    "limits": {
        "kind": "`purpose` for a limited dataset that the job reads, `residency` for one that it writes in another "
        "region, and `retention` for one past its retention.",
        "allowed": "The purposes, the data's own regions, or the period.",
        "actual": "The job's purpose, or the new region.",
        "breached": "False where the limit is kept.",
        "path": "From where the limit was set.",
    },
    "matches": {
        "place": "`rows`, `old_files`, `deleted_rows`, `dropped_columns`, `statistics`, `object_versions`, "
        "`old_records` or `names`.",
        "stands": "False once a later search no longer found it.",
    },
    "stores": {"searched_at": "When its last whole search ended.", "problem": "Why a later one does not count."},
    "alert_history": {"change": "`fired`, `updated` or `resolved`.", "sequence": "Counts the alert's changes from 1."},
    "alert_commands": {"action": "`ack` or `silence`."},
    "sign_offs": {"erasure": "The request whose dossier was signed. Empty for the Art. 30 record."},
    "rejections": {"place": "Where the event stands. One that was sent again is left out."},
    "correction_times": {"effective_at": "The time of its confirmation, if it needed one."},
    "manifest": {
        "release": "Of the Lineagewatch that wrote it.",
        "as_of": "The clock that the rules were given.",
        "as_of_chosen": "Whether somebody asked for that time, in place of the present.",
        "source": "`files` or `monitor`. From files, `alert_history` and `policies` are empty.",
        "log_position": "The next offset of the monitor's facts topic.",
        "events_accepted": "An event that was delivered twice counts twice.",
        "events_left_out": "Those dated after `as_of`.",
        "events_implausible": "Accepted events with a time that cannot be right.",
        "only_erasures": "NULL, or the only requests that it holds, and has runs and alerts for.",
        **{
            column: f"Covers these tables, as far as it has them: {', '.join(one.name for one in tables)}, manifest."
            for column, tables in (("content_hash", CONTENT), ("trail_hash", TRAIL))
        },
    },
}


def comment_on(table: str, column: str) -> str | None:
    """Return what the column means, unless its name and its table say all."""
    field = _ANSWERS[table].model_fields.get(column) if table in _ANSWERS else None
    return _OWN.get(table, {}).get(column) or (field and field.description) or _IN_ANY_TABLE.get(column)
