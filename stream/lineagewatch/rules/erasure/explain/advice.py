"""Puts a step into words, with the exact policy lines and commands that carry it out."""

from collections.abc import Iterable
from json import dumps
from shlex import join

from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.erasure.explain.steps import Step
from lineagewatch.rules.erasure.model import Action, NextStep, Task

_NAMES_IN_WORDS = 3
_NAMES_IN_COMMANDS = 20

_ACTIONS: dict[Task, Action] = {
    "run_erasure": "run_erasure",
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
}

_ANNOUNCE = "Then announce that with `{announce}`, or nothing shows it."
_IN_PLACE = "Delete the person's rows in place. " + _ANNOUNCE
_DELETE = "Delete it, or the person's rows in it. " + _ANNOUNCE
_IF_WHOLE = (
    "If every write replaces all rows, add `{line}` under `datasets` in the policy. That is untrue if the job ever "
    "appends, or overwrites only a partition or by a condition (replaceWhere)."
)
_OR_INSPECT = " Or let the table's own log settle it: `{inspect}`."

#: By task and case. A DPO's dossier shows these too.
ADVICE: dict[tuple[Task, str], str] = {
    ("run_erasure", ""): "Run the erasure of {names} again: {job} did not complete.",
    ("correct_name", ""): (
        "No other event names {names}, so it may be mistyped; `{show}` lists the nearest names. Join it to the right "
        "one with `{line}` under `aliases` in the policy. If the name is right, add `{entry}` under `datasets`. "
        "That is untrue if pipelines know the table under another name."
    ),
    ("erase_source", ""): (
        "Erase the person in {names}, which reloads {other}. Then announce that with `{announce}`, "
        "or attest that it was erased before."
    ),
    ("vouch_for_reload", ""): (
        "{job} loads {names} anew from a place that no event names. If the person is erased there before each load, "
        "add `{line}` under `datasets` in the policy. That is untrue if the load reads an old file, seed or backup: "
        "then erase the person there and in {names}, and announce it with `{announce}`."
    ),
    ("rerun", ""): "Re-run {job} to rebuild {names}.",
    ("confirm_replace", ""): "Nothing shows that {job} replaced all of {names}. " + _IF_WHOLE,
    ("confirm_drop", ""): (
        "{job} dropped {names}, and an external table's files stay. If a drop deletes them, add `{line}` under "
        "`datasets` in the policy. That is untrue for a table with a LOCATION of its own: then delete the files, "
        "and announce it with `{announce}`."
    ),
    ("join_tables", ""): (
        "A link says that {other} are one table, and {names} depends on that. If they are, add `{line}` under "
        "`aliases` in the policy. That is untrue if each has rows of its own: then check {names} for the person's "
        "rows, and announce that none are left with `{announce}`."
    ),
    ("erase_in_place", "no_job"): "A re-run will not help {names}: no job is known to rebuild it. " + _DELETE,
    ("erase_in_place", "appends"): "A re-run will not help {names}: {job} only appends to it. " + _IN_PLACE,
    ("erase_in_place", "merges"): (
        "A re-run will not help {names}: {job} merges into it, which keeps the old rows. " + _IN_PLACE
    ),
    ("erase_in_place", "cycle"): (
        "A re-run will not help {names}: it is rebuilt from its own copies. Delete the person's rows in place, in each "
        "dataset of the cycle. " + _ANNOUNCE
    ),
    ("erase_in_place", "held_input"): (
        "A re-run will not help {names}: {job} copies from {other}, which is under a legal hold. Put this dataset "
        "under the hold too, or leave the person out in that job and delete the rows. " + _ANNOUNCE
    ),
    ("erase_in_place", "cannot_show"): (
        "A re-run will not help {names}: the events of {job} cannot show a replace. " + _IN_PLACE
    ),
    ("erase_in_place", "reads_past"): (
        "{job} built {names} from an older state of its input, which may have the person. Rebuild it from the "
        "current state, or delete the person's rows in place and announce that with `{announce}`."
    ),
    ("erase_in_place", "withdrawn"): "What was declared of {names} has been withdrawn. " + _IN_PLACE,
    ("erase_and_verify", ""): (
        "The person's rows were found in {names}. Delete them, or rebuild it from clear inputs. Then count again "
        "with `{verify}`: only a count of none, or a drop, clears it."
    ),
    ("delete_copy", "created_once"): (
        "A re-run will not help {names}: {job} creates it, and cannot while it exists. " + _DELETE
    ),
    ("delete_copy", "dated"): "A re-run will not help {names}: {job} would write a new dated copy. " + _DELETE,
    ("delete_copy", "moved_on"): "A re-run will not help {names}: {job} now writes elsewhere. " + _DELETE,
    ("delete_copy", "test"): (
        "{names} holds the failing rows of a dbt test. Drop the table; dbt makes it anew if the test still exists. "
        + _ANNOUNCE
    ),
    ("purge", ""): (
        "Old versions of {names} still have the rows. Remove them (VACUUM, or expire its snapshots; purge deletion "
        "vectors first), then say so with `{purged}`, where TIME is the cut-off that was used. If that happens on a "
        "schedule, add `{line}` under `datasets` in the policy instead. That is untrue if files outlive that time."
    ),
}


def next_step(step: Step, request_id: str) -> NextStep:
    policy, commands = _policy_lines(step), _commands(step, request_id)
    template = ADVICE[step.task, step.why]
    if step.task == "rerun" and step.settings:
        template += " It does not show whether it replaces. " + _IF_WHOLE
    if step.locations:
        template += _OR_INSPECT
    advice = template.format(
        names=_listed(step.datasets),
        other=_listed(step.other),
        job=step.job or "A write without lineage",
        line=policy[1].strip() if policy else "",
        entry=f"{policy_key(step.datasets[0])}: {{}}",
        **commands,
    )
    used = [command for name, command in commands.items() if f"{{{name}}}" in template and name != "show"]
    return NextStep(
        action=_ACTIONS[step.task],
        task=step.task,
        dataset=step.datasets[0],
        datasets=list(step.datasets),
        job=step.job or None,
        owner=step.owner,
        advice=f"{advice} Owner: {step.owner}." if step.owner else advice,
        policy="\n".join(policy) or None,
        commands=used,
    )


def jobs_to_rerun(steps: Iterable[Step]) -> list[str]:
    """Return the jobs that need only run again, each after its inputs and before whatever reads its outputs."""
    jobs = [step.job for step in steps if step.job and step.task in ("rerun", "run_erasure")]
    return [job for index, job in enumerate(jobs) if not index or jobs[index - 1] != job]


def _listed(names: tuple[str, ...]) -> str:
    if len(names) > _NAMES_IN_WORDS:
        return f"{', '.join(names[:_NAMES_IN_WORDS])} and {len(names) - _NAMES_IN_WORDS:,} more"
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def _policy_lines(step: Step) -> list[str]:
    if step.task == "correct_name":
        return ["aliases:", f"  {dumps(step.datasets[0], ensure_ascii=False)}: RIGHT_NAME"]
    if step.task == "join_tables":
        return [
            "aliases:",
            f"  {dumps(step.other[-1], ensure_ascii=False)}: {dumps(step.other[0], ensure_ascii=False)}",
        ]
    settings = [(step.datasets[0], "history: DURATION")] if step.task == "purge" else step.settings
    lines = [f"  {policy_key(name)}: {{{setting}}}" for name, setting in settings[:_NAMES_IN_COMMANDS]]
    return ["datasets:", *lines] if lines else []


def _commands(step: Step, request_id: str) -> dict[str, str]:
    names = step.datasets[:_NAMES_IN_COMMANDS]
    return {
        "announce": join(["lineagewatch-emit", "erasure", request_id, *names]),
        "inspect": join(["lineagewatch-emit", "inspect", *(place for _, place in step.locations[:_NAMES_IN_COMMANDS])]),
        "purged": join(["lineagewatch-emit", "purged", *names, "--before", "TIME"]),
        "verify": join(["lineagewatch-emit", "verify", "REQUESTS.csv", f"{names[0]}=KEY_COLUMN"]),
        "show": join(["lineagewatch", "erasure", "show", request_id]),
    }
