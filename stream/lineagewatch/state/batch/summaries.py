"""Takes from a parent run what its child runs say more exactly."""

from collections.abc import Sequence

from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.state.merge import union
from lineagewatch.state.records import Shape, Write


def says_what_fed(child: Shape) -> bool:
    return bool(child.inputs and child.writes)


def without_summaries(parent: Shape, children: Sequence[Shape], further_marks: tuple[str, ...]) -> Shape:
    """Return the parent's shape without the outputs that a child wrote too.

    A script's event lumps all inputs and outputs together. An input that no child names may still have fed any of
    them, so it stays, as an append.
    """
    explained = {write.dataset for child in children for write in child.writes}
    read = {name for child in children for name in child.inputs}
    writes = []
    for write in parent.writes:
        if write.dataset not in explained or marks.ERASURE in write.marks or write.previous:
            writes.append(replace(write, marks=union(write.marks, further_marks)))
            continue
        inputs = {*parent.inputs, *write.column_inputs} if write.stated_inputs is None else set(write.stated_inputs)
        if unexplained := inputs - read - {write.dataset}:
            writes.append(Write(write.dataset, (marks.APPEND,), (), tuple(sorted(unexplained)), ()))
    return replace(parent, writes=tuple(writes))
