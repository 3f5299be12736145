"""Puts a step into words, with the exact policy lines and commands that carry it out."""

from collections.abc import Callable, Iterable
from json import dumps
from shlex import join

from msgspec.structs import replace

from lineagewatch.common.files import file_stems
from lineagewatch.policy.entries import fitted
from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.erasure.explain.steps import Step
from lineagewatch.rules.erasure.model import Action, Names, NextStep, Sentences, Task
from lineagewatch.rules.erasure.solver.history import Histories

#: A step opens with the sentence `TASK` or `TASK/CASE`. Snapshots store the keys, so keys and blanks stay for good.
SENTENCES = {
    "run_erasure": "Run the erasure of {names} again: {job} did not complete.",
    "start_erasure": "Nothing has been erased for this request yet. Erase the person.",
    "cover_sources": (
        "The policy requires every erasure to cover {names}. Erase the person there, or check that they have no rows."
    ),
    "cover_sources/unfed": (
        "People's data enters in {names}, and this erasure has not covered that. Erase the person there, or check "
        "that they have no rows."
    ),
    "or_list_sources": (
        "If it has other people, give it their `subject_type`. Or name all sources under `erasure.sources` in the "
        "policy."
    ),
    "correct_name": (
        "No other event names {names}, so it may be mistyped; `{show}` lists the nearest names. Join it to the right "
        "one with `{line}` under `aliases` in the policy. If the name is right, add `{entry}` under `datasets`. "
        "That is untrue if pipelines know the table under another name."
    ),
    "erase_source": (
        "Erase the person in {names}, which reloads {other}. Then announce that with `{announce}`, "
        "or attest that it was erased before."
    ),
    "vouch_for_reload": (
        "{job} loads {names} anew from a place that no event names. If the person is erased there before each load, "
        "add `{line}` under `datasets` in the policy. That is untrue if the load reads an old file, seed or backup: "
        "then erase the person there and in {names}, and announce it with `{announce}`."
    ),
    "vouch_for_reload/omitted": (
        "{job} says that it could not name all inputs of {names}, so it may have read a stale one. Have it report "
        "them, and run it again. Or, once its inputs are clear, count the rows with `{verify}`. If none that it "
        "leaves out has people's data, add `{line}` under `datasets` in the policy."
    ),
    "send_start": "Have {job} send a START event too: without one, a run may have read as early as the one before it.",
    "rerun": "Re-run {job} to rebuild {names}.",
    "confirm_replace": "Nothing shows that {job} replaced all of {names}.",
    "confirm_drop": (
        "{job} dropped {names}, and an external table's files stay. If a drop deletes them, add `{line}` under "
        "`datasets` in the policy. That is untrue for a table with a LOCATION of its own: then delete the files, "
        "and announce it with `{announce}`."
    ),
    "join_tables": (
        "A link says that {other} are one table, and {names} depends on that. If they are, add `{line}` under "
        "`aliases` in the policy. That is untrue if each has rows of its own: then check {names} for the person's "
        "rows, and announce that none are left with `{announce}`."
    ),
    "erase_in_place/no_job": "A re-run will not help {names}: no job is known to rebuild it.",
    "erase_in_place/appends": "A re-run will not help {names}: {job} only appends to it.",
    "erase_in_place/merges": "A re-run will not help {names}: {job} merges into it, which keeps the old rows.",
    "erase_in_place/incremental": "A re-run will not help {names}: {job} only appends to it.",
    "or_full_refresh": "Or use `--full-refresh`; it may lose rows.",
    "erase_in_place/cycle": (
        "A re-run will not help {names}: it is rebuilt from its own copies. Delete the person's rows in place, in each "
        "dataset of the cycle."
    ),
    "erase_in_place/held_input": (
        "A re-run will not help {names}: {job} copies from {other}, which is under a legal hold. Put this dataset "
        "under the hold too, or leave the person out in that job and delete the rows."
    ),
    "erase_in_place/cannot_show": "A re-run will not help {names}: the events of {job} cannot show a replace.",
    "erase_in_place/reads_past": (
        "{job} built {names} from an older state of its input, which may have the person. Rebuild it from the "
        "current state, or delete the person's rows in place and announce that with `{announce}`."
    ),
    "erase_in_place/withdrawn": "What was declared of {names} has been withdrawn.",
    "erase_and_verify": (
        "The person's rows were found in {names}. Delete them, or rebuild it from clear inputs. Then count again "
        "with `{verify}`: only a count of none, or a drop, clears it."
    ),
    "erase_and_verify/recounted": (
        "The person's rows were found in {names}, and no later count has sought the same keys in those columns. "
        "Delete the rows, and count again with `{verify}`, adding `=COLUMN:KEY` if the first count did. "
        "If that cannot be done with the same keys and secret, "
        "also announce the delete with `{announce}`."
    ),
    "count_all_columns": (
        "A count found no rows in {names}, but did not read {other}, where the person could be too. "
        "Count in all columns with `{verify}`."
    ),
    "vouch_for_count": (
        "A count found no rows in {names}, for a key that no count has ever found: it may be mistyped. Count in a "
        "dataset that still has the person. Or check the key, and give your word with `{announce}`."
    ),
    "fill_hole/copy": (
        "A rejected event says that {names} was written, perhaps with the person's data. Mend the event and send it "
        "again: `lineagewatch rejected` shows what is wrong."
    ),
    "fill_hole/read": (
        "A rejected event may tell of a copy of {names}. Mend the event and send it again: `lineagewatch rejected` "
        "shows what is wrong."
    ),
    "fill_hole/gap": (
        "Events were lost, and may have told of a copy of {names}; `lineagewatch evidence list` says which. Send them "
        "again, or check that no such copy was made. Then say so with `{settle}`, which counts for every request."
    ),
    "settle_hole": "If it made no copy, say so with `{settle}`, which counts for every request.",
    "or_erase_copy": "Or delete the person's rows there, and announce that with `{announce}`.",
    "delete_copy/created_once": "A re-run will not help {names}: {job} creates it, and cannot while it exists.",
    "delete_copy/dated": "A re-run will not help {names}: {job} would write a new dated copy.",
    "delete_copy/moved_on": "A re-run will not help {names}: {job} now writes elsewhere.",
    "delete_copy/test": (
        "{names} holds the failing rows of a dbt test. Drop the table; dbt makes it anew if the test still exists."
    ),
    "purge": (
        "Old versions of {names} still have the rows. Remove them (VACUUM, or expire its snapshots; purge deletion "
        "vectors first), then say so with `{purged}`, where TIME is the cut-off that was used. If that happens on a "
        "schedule, add `{line}` under `datasets` in the policy instead. That is untrue if files outlive that time."
    ),
    "purge/warehouse": (
        "Old versions of {names} keep the rows until its time travel and fail-safe have passed. If you have shortened "
        "those, or made the table anew, say so with `{purged}`, where TIME is the oldest moment that can be restored."
    ),
    "purge/topic": (
        "The topic {names} keeps the person's records until it is compacted or they expire: a tombstone alone removes "
        "nothing. Once they are gone, say so with `{purged}`, where TIME is that of the last compacted record."
    ),
    "purge/unknown_format": (
        "Spark did not say in which format it wrote {names}. If that is a Delta or Iceberg table, its old versions "
        "still have the rows. `{inspect}` finds out. If it is a plain folder that cannot be inspected, add "
        "`{line}` under `datasets` in the policy."
    ),
    "or_history": (
        "If that always takes the same time, add `{line}` under `datasets` in the policy instead. That is untrue if "
        "anything outlives that time."
    ),
    "check_declared": (
        "{other} declares that {job} fills {names}, and no event has shown it. Once its inputs are clear, rebuild it "
        "or delete the person's rows, and announce that with `{announce}`. Or count the rows with `{verify}`. "
        "If there is no such copy, take it out of that file."
    ),
    "check_declared/omitted": (
        "{job} is declared to fill {names} from {other}, and its events leave that input out. Have it report the "
        "input or, if it no longer reads it, take it out of that file: either settles every request. Or, once the "
        "input is clear, rebuild it or delete the person's rows, and announce that with `{announce}`."
    ),
    "check_declared/onward": (
        "{names} is built from {other}, to which only a declared flow leads. Settle that first. If this one stays "
        "unverified, rebuild it or delete the person's rows, and announce that with `{announce}`."
    ),
    "erase_found/rows": (
        "The search found the person in {names}. Delete their rows, and blank what other rows say of them."
    ),
    "erase_found/reappeared": (
        "The person is back in {names}. Since it was last seen clear, {other} wrote there: have that leave the person "
        "out, and delete the rows again."
    ),
    "erase_found/reappeared_unreported": (
        "The person is back in {names}, and no event tells of a write: look for a restore or a copy made by hand. "
        "Delete the rows again."
    ),
    "erase_found/keyless": (
        "The search found the person in {names}, and the columns that showed it are gone. Others still look personal. "
        "Delete the person's rows, and announce that with `{announce}`."
    ),
    "erase_found/nearby": "{names} shares files with {other}, where the search found the person. It clears with that.",
    "erase_found/old_files": (
        "Files of {names} that are no longer in use still have the person. Run VACUUM, or expire its snapshots and "
        "remove its orphaned files."
    ),
    "erase_found/deleted_rows": (
        "Rows that were deleted from {names} are still in its files. Rewrite those (REORG TABLE ... APPLY (PURGE), or "
        "rewrite_data_files), and then remove the old ones."
    ),
    "erase_found/dropped_columns": (
        "A column that was dropped from {names} is still in its files, with the person. Rewrite the table, and then "
        "remove the old files."
    ),
    "erase_found/statistics": (
        "The log of {names} names the person, in a file's statistics or a command's condition. Rewrite those files, "
        "and then have the log's old entries or metadata files removed."
    ),
    "erase_found/object_versions": "Old versions of the objects in {names} have the person. Delete those versions.",
    "erase_found/old_records": (
        "The topic {names} has the person in tombstones, or in replaced or aborted records. Have Kafka compact it, or "
        "delete its records up to there."
    ),
    "erase_found/names": "A file or folder in {names} is named after the person. Delete or rename it.",
    "then_search": "Then run `{search}`. `{export}` lists the keys and places.",
    "search": "Only a search can clear {names}. Run `{search}`.",
    "search/unlisted": "Only a search can clear {names}, and the keyring lacks this request. Run `{search_for}`.",
    "search/failed": (
        "Only a search can clear {names}, and the last one could not read the store. Mend what it printed, and run "
        "`{search}`. If the store is gone for good, say so with `{attest}`."
    ),
    "search/resend": (
        "Only a search can clear {names}, and events of the last one are missing. Run `{search} --resend`."
    ),
    "search/other_keys": (
        "The person was found in {names}, and the later search was for other keys. Search with the keyring that found "
        "them. If that is lost, check the dataset, say so with `{attest}`, and search again."
    ),
    "search/required": (
        "The policy completes a request only once every copy was searched. Search the store of {names}: `{search}`."
    ),
    "make_readable": (
        "The search could not read all of {names} ({other}). Make it readable or delete it, and run `{search}`. "
        "Or check it yourself, and say so with `{attest}`. If it never has people's data, add `{line}` under "
        "`datasets` in the policy."
    ),
    "check_key": (
        "No search has found this person anywhere, so their key may be mistyped, and {names} may still have them. "
        "Correct it, run `{mend}`, and search again. If it is right, say so with `{attest}`."
    ),
    "check_key/ambiguous": (
        "The person's key belongs to several rows of {names}. Look at them with `{export}`, say which are theirs with "
        "`{decide}`, and search again. Or erase all that are, and say so with `{attest}`."
    ),
    "delete_copy/keyless": (
        "{names} has personal columns and no key, so no search can tell whether the person is in it. Give it a key "
        "column or drop it, and run `{search}`."
    ),
    "await_identity": (
        "Proof of identity was asked for. When it comes, say so with `{identified}`. If it does not, `{refuse}` ends "
        "the request."
    ),
    "await_second_person": "Somebody has recorded `{other}`. It counts once a second person runs `{confirm}`.",
    "await_second_person/spares": (
        "Somebody has recorded `{other}`, so erase nothing until that is settled. It counts once a second person runs "
        "`{confirm}`."
    ),
    "answer_access": (
        "The person asked for access to their data. `{access}` writes their package. Send it, and say so with "
        "`{answer}`."
    ),
    "support_no_data": "The policy wants a search to support that no data is held. Run `{search_for}`.",
    "support_no_data/partly": (
        "The policy wants a search to support that no data is held, and none has read all of {other}. Run `{search}`."
    ),
    "erase_in_place/restored": "{job} filled {names} from the backup {other}, which has the person, or may.",
    "rotate_backup/outlived": (
        "The search found the person in {names}, after the backups with them should have expired. Delete those "
        "backups, mend their rotation, and run `{search}`."
    ),
    "rotate_backup/counted": (
        "A count found the person in {names}, after the backups with them should have expired. Delete those "
        "backups, mend their rotation, and count again with `{verify}`."
    ),
    "rotate_backup/overdue": (
        "The backup {other} has a file that is past its period, and old enough to have the person. Delete the old "
        "files, mend their rotation, and run `{inspect_backup}`."
    ),
    "notify": (
        "Tell {other} of the erasure, once they can get the data no more. `{notice}` writes the notice, and "
        "`{notified}` records that it was sent. If that is impossible or takes disproportionate effort, say so with "
        "`{waive}`."
    ),
    "notify/again": (
        "{other} may have got the data again since their notice. Once they can get it no more, tell them again. "
        "`{notice}` writes the notice, and `{notified}` records that it was sent."
    ),
    "await_receipt": (
        "{other} has not confirmed the notice. When they do, record it with `{acknowledge}`. If they never will, say "
        "so with `{waive}`. This does not keep the request open."
    ),
    "delete_rows": "Delete the person's rows in place.",
    "delete_it": "Delete it, or the person's rows in it.",
    "announce": "Then announce that with `{announce}`, or nothing shows it.",
    "mode_unknown": "It does not show whether it replaces.",
    "if_whole": (
        "If every write replaces all rows, add `{line}` under `datasets` in the policy. That is untrue if the job ever "
        "appends, or overwrites only a partition or by a condition (replaceWhere)."
    ),
    "or_inspect": "Or let the table's own log settle it: `{inspect}`.",
    "owner": "Owner: {owner}.",
    "settle_source": "Settle {source}, which it was built from. If that had the data, rebuild this one afterwards.",
    "only_waits": "Nothing needs doing: it clears on {time}.",
    "nearest_names": "The nearest names: {nearest}.",
}
NO_JOB, AND_MORE, AND_LAST = "A write without lineage", "{names} and {count} more", "{names} and {last}"

_NAMES_IN_WORDS = 3
_NAMES_IN_COMMANDS = 20

_ACTIONS: dict[Task, Action] = {
    "run_erasure": "run_erasure",
    "start_erasure": "run_erasure",
    "cover_sources": "erase_source",
    "correct_name": "run_erasure",
    "erase_source": "erase_source",
    "vouch_for_reload": "erase_source",
    "rerun": "rerun",
    "confirm_replace": "state_write_mode",
    "confirm_drop": "state_write_mode",
    "join_tables": "state_write_mode",
    "erase_in_place": "erase_in_place",
    "erase_and_verify": "erase_in_place",
    "delete_copy": "erase_in_place",
    "purge": "erase_in_place",
    "check_declared": "erase_in_place",
    "count_all_columns": "erase_in_place",
    "vouch_for_count": "erase_in_place",
    "fill_hole": "erase_in_place",
    "erase_found": "erase_in_place",
    "search": "erase_in_place",
    "make_readable": "erase_in_place",
    "check_key": "run_erasure",
    "rotate_backup": "erase_in_place",
    "notify": "erase_in_place",
    "await_receipt": "erase_in_place",
    "await_identity": "run_erasure",
    "await_second_person": "run_erasure",
    "answer_access": "run_erasure",
    "support_no_data": "run_erasure",
}

_IN_PLACE, _DELETE = ("delete_rows", "announce"), ("delete_it", "announce")
#: The sentences that follow a step's first.
_SEQUELS = {
    "start_erasure": ("announce",),
    "cover_sources": ("announce",),
    "cover_sources/unfed": ("announce", "or_list_sources"),
    "fill_hole/copy": ("settle_hole", "or_erase_copy"),
    "fill_hole/read": ("settle_hole",),
    "purge/warehouse": ("or_history",),
    "purge/topic": ("or_history",),
    "confirm_replace": ("if_whole",),
    "erase_in_place/no_job": _DELETE,
    "erase_in_place/appends": _IN_PLACE,
    "erase_in_place/merges": _IN_PLACE,
    "erase_in_place/incremental": (*_IN_PLACE, "or_full_refresh"),
    "erase_in_place/cycle": ("announce",),
    "erase_in_place/held_input": ("announce",),
    "erase_in_place/cannot_show": _IN_PLACE,
    "erase_in_place/withdrawn": _IN_PLACE,
    "erase_in_place/restored": _IN_PLACE,
    "delete_copy/created_once": _DELETE,
    "delete_copy/dated": _DELETE,
    "delete_copy/moved_on": _DELETE,
    "delete_copy/test": ("announce",),
}
_CARRYING_OUT: tuple[str, ...] = (
    "announce",
    "inspect",
    "purged",
    "verify",
    "settle",
    "search",
    "search_for",
    "mend",
    "decide",
)
_CARRYING_OUT += ("confirm", "identified", "access", "answer", "inspect_backup", "notice", "notified", "acknowledge")


def in_words(wording: Sentences, say: Callable[..., str] = str.format) -> str:
    """Put advice into words. `say` takes an English text and the values of its blanks, and may translate it."""
    values = {
        blank: _listed(value, say) if isinstance(value, Names) else value for blank, value in wording.values.items()
    }
    values.setdefault("job", say(NO_JOB))
    return " ".join(say(SENTENCES[key], **values) for key in wording.sentences)


def _listed(names: Names, say: Callable[..., str]) -> str:
    if names.more:
        return say(AND_MORE, names=", ".join(names.first), count=names.more)
    if len(names.first) > 1:
        return say(AND_LAST, names=", ".join(names.first[:-1]), last=names.first[-1])
    return "".join(names.first)


def first_entry(policy: list[str]) -> str:
    """Return the one of a step's policy lines that its advice quotes."""
    return next((line.strip() for line in policy if line.startswith(" ")), "")


def _wording_of(step: Step, request_id: str, policy: list[str], most_names: int = _NAMES_IN_COMMANDS) -> Sentences:
    """Choose a step's sentences, and the values that they need."""
    first = f"{step.task}/{step.why}" if step.why else step.task
    sentences = [first, *_SEQUELS.get(first, ())]
    if step.task == "erase_found" and step.why != "nearby":
        sentences.append("then_search")
    if step.task == "rerun" and step.settings:
        sentences += ["mode_unknown", "if_whole"]
    if step.lacks_start:
        sentences.append("send_start")
    if step.locations and first != "purge/unknown_format":
        sentences.append("or_inspect")
    if step.owner:
        sentences.append("owner")
    values: dict[str, str | Names] = {
        "names": _names(step.datasets),
        "other": _names(step.other),
        "owner": step.owner or "",
        "line": first_entry(policy),
        "entry": f"{policy_key(step.datasets[0])}: {{}}" if step.datasets else "",
    }
    if step.job:
        values["job"] = step.job
    text = "".join(SENTENCES[key] for key in sentences)
    commands = _commands(step, request_id, most_names)
    values |= {blank: join(words) for blank, words in commands.items() if f"{{{blank}}}" in text}
    return Sentences(tuple(sentences), {blank: value for blank, value in values.items() if f"{{{blank}}}" in text})


def next_step(step: Step, request_id: str, histories: Histories) -> tuple[NextStep, Sentences]:
    """Word a step, with its policy lines fitted to the policy in force."""
    policy = fitted("\n".join(_policy_lines(step)), histories.policy, histories.graph.aliases.names).split("\n")
    wording = _wording_of(step, request_id, policy)
    return _published(step, wording, policy), wording


def short_step(step: Step, request_id: str, most_names: int) -> NextStep:
    """Word a step so that its list of datasets, its commands and its policy lines name only the first few."""
    first_few = replace(step, datasets=step.datasets[:most_names], settings=step.settings[:most_names])
    policy = _policy_lines(first_few)
    return _published(first_few, _wording_of(step, request_id, policy, most_names), policy)


def _published(step: Step, wording: Sentences, policy: list[str]) -> NextStep:
    return NextStep(
        action=_ACTIONS[step.task],
        task=step.task,
        dataset=step.datasets[0] if step.datasets else "",
        datasets=list(step.datasets),
        job=step.job or None,
        owner=step.owner,
        advice=in_words(wording),
        policy="\n".join(policy) or None,
        commands=[str(wording.values[name]) for name in _CARRYING_OUT if name in wording.values],
    )


def jobs_to_rerun(steps: Iterable[Step]) -> list[str]:
    """Return the jobs that need only run again, each after its inputs and before whatever reads its outputs."""
    jobs = [step.job for step in steps if step.job and step.task in ("rerun", "run_erasure")]
    return [job for index, job in enumerate(jobs) if not index or jobs[index - 1] != job]


def _names(names: tuple[str, ...]) -> Names:
    return Names(names[:_NAMES_IN_WORDS], len(names[_NAMES_IN_WORDS:]))


def _policy_lines(step: Step) -> list[str]:
    if step.task == "correct_name":
        return ["aliases:", f"  {dumps(step.datasets[0], ensure_ascii=False)}: RIGHT_NAME"]
    if step.task == "join_tables":
        return [
            "aliases:",
            f"  {dumps(step.other[-1], ensure_ascii=False)}: {dumps(step.other[0], ensure_ascii=False)}",
        ]
    history = "history: 0s" if step.why == "unknown_format" else "history: DURATION"
    own = {"purge": history, "make_readable": "tags: {subject_type: none}"}.get(step.task)
    settings = [(step.datasets[0], own)] if own else step.settings
    lines = [f"  {policy_key(name)}: {{{setting}}}" for name, setting in settings[:_NAMES_IN_COMMANDS]]
    return ["datasets:", *lines] if lines else []


def _commands(step: Step, request_id: str, most_names: int) -> dict[str, list[str]]:
    names = step.datasets[:most_names] or ("DATASET",)
    announce = ["lineagewatch-emit", "erasure", request_id, *names]
    if any("*" in name for name in names):  # An event cannot name a folded dataset: its glob would mean a folder.
        announce = ["lineagewatch", "erasure", "attest", request_id, *names, "--reason", "REASON"]
    about = [request_id, "--recipient", *step.other[:1]]
    (stem,) = file_stems([" ".join([*step.other[:1], request_id])]).values()
    return {
        "announce": announce,
        "inspect_backup": ["lineagewatch-emit", "inspect", *step.other[:1]],
        "notice": ["lineagewatch", "export", "notice", *about, "--out", f"notice-{stem}.pdf"],
        "notified": ["lineagewatch", "erasure", "notify", *about, "--reason", "REASON"],
        "acknowledge": ["lineagewatch", "erasure", "acknowledge", *about, "--reason", "REASON"],
        "waive": ["lineagewatch", "erasure", "waive", *about, "--reason", "REASON"],
        "inspect": ["lineagewatch-emit", "inspect", *(place for _, place in step.locations[:most_names])],
        "purged": ["lineagewatch-emit", "purged", *names, "--before", "TIME"],
        "verify": ["lineagewatch-emit", "verify", "REQUESTS.csv", *names],
        "settle": ["lineagewatch", "evidence", "settle", *step.other[:most_names], "--reason", "REASON"],
        "search": ["lineagewatch-emit", "search", step.store or "STORE"],
        "search_for": ["lineagewatch-emit", "search", "--requests", "REQUESTS.csv", step.store or "STORE"],
        "export": ["lineagewatch-emit", "keyring", "export", request_id, "--out", "FILE"],
        "mend": ["lineagewatch-emit", "keyring", "mend", request_id, "--requests", "REQUESTS.csv"],
        "decide": ["lineagewatch-emit", "keyring", "decide", request_id, "--keep", "KEY", "--drop", "KEY"],
        "attest": ["lineagewatch", "erasure", "attest", request_id, *names, "--reason", "REASON"],
        "identified": ["lineagewatch", "erasure", "identified", request_id, "--reason", "REASON"],
        "refuse": ["lineagewatch", "erasure", "refuse", request_id, "--ground", "identity", "--reason", "REASON"],
        "answer": ["lineagewatch", "erasure", "answer", request_id, "--reason", "REASON"],
        "confirm": ["lineagewatch", "erasure", "confirm", request_id, "--of", *step.other[:1], "--reason", "REASON"],
        "access": [
            "lineagewatch-emit",
            "access",
            "--requests",
            "REQUESTS.csv",
            "--url",
            "URL",
            "--out",
            "FOLDER",
            "STORE",
        ],
        "show": ["lineagewatch", "erasure", "show", request_id],
    }
