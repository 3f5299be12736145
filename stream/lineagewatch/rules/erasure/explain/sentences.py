"""The sentences that advice is made of. Snapshots store their keys, so a key and its blanks stay for good."""

from collections.abc import Callable

from lineagewatch.rules.erasure.wording import Names, Sentences

#: A step opens with the sentence `TASK` or `TASK/CASE`.
SENTENCES = {
    "run_erasure": "Run the erasure of {names} again: {job} did not complete.",
    "start_erasure": "Nothing has been erased for this request yet. Erase the person.",
    "cover_sources": (
        "The policy requires every erasure to cover {names}. Erase the person there, or check that they have no rows."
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
