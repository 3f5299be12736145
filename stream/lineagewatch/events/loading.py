"""Turns event files into facts. Large files are decoded in a child process, to leave a core for the store."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import IO, NoReturn, cast

from lineagewatch.common.errors import UserError
from lineagewatch.common.process import collect_garbage_rarely
from lineagewatch.common.times import wall_clock
from lineagewatch.events.decode import Rejected, decode_briefly
from lineagewatch.events.facts import Fact
from lineagewatch.events.files import STANDARD_INPUT, RawEvent, event_files, read_events
from lineagewatch.events.gist import Repeat
from lineagewatch.events.salvage.remains import hidden_evidence, rejection, remains_of

_MAX_KNOWN_BLOBS = 100_000
_BYTES_A_BUNCH = 512 * 1024

# Below this, starting the child takes longer than it saves.
_WORTH_A_CHILD = 32 * 1024 * 1024
_FACTS_A_MESSAGE = 1000
_MESSAGES_AHEAD = 32
_MESSAGES_A_MEMO = 16


def facts_in(paths: Iterable[Path]) -> Generator[Fact, None, None]:
    """Yield the facts of the events, and a Rejection for each that cannot be used.

    Raises UserError for a path that cannot be read or has no usable event.
    """
    for path in paths:
        yield from _whole(_facts_under(path))


def _whole(facts: Iterable[Fact | Repeat]) -> Iterator[Fact]:
    return (fact.whole() if isinstance(fact, Repeat) else fact for fact in facts)


def _facts_under(path: Path) -> Iterator[Fact | Repeat]:
    now, usable, first_problem = wall_clock(), False, ""
    places: dict[str, int] = {}
    known_blobs = set[str]()
    for file, line, raw in _in_bunches(read_events(path)):
        try:
            fact, blobs = decode_briefly(raw, now)
        except Rejected as rejected:
            first_problem = first_problem or f" ({file}, line {line}: {rejected})"
            yield rejection(remains_of(raw), rejected, now, _unique(f"{file}, line {line}", places))
            continue
        if not isinstance(fact, Repeat) and fact.skipped and (hidden := hidden_evidence(fact, raw)):
            yield rejection(remains_of(raw), hidden, now, _unique(f"{file}, line {line}", places))
        usable = True
        for blob in blobs:
            if blob.id not in known_blobs:
                if len(known_blobs) >= _MAX_KNOWN_BLOBS:
                    known_blobs.clear()
                known_blobs.add(blob.id)
                yield blob
        yield fact
    if not usable:
        where = "standard input" if path == STANDARD_INPUT else path
        raise UserError(f"{where} holds no usable OpenLineage event{first_problem}")


def _in_bunches(events: Iterable[RawEvent]) -> Iterator[RawEvent]:
    """Yield the same events, but read many at a time. The processor is quicker while it stays with one kind of work."""
    bunch, size = [], 0
    for event in events:
        bunch.append(event)
        if (size := size + len(event.raw)) > _BYTES_A_BUNCH:
            yield from bunch
            bunch, size = [], 0
    yield from bunch


def _unique(place: str, seen: dict[str, int]) -> str:
    seen[place] = count = seen.get(place, 0) + 1
    return place if count == 1 else f"{place} ({count})"


def facts_of_files(paths: Sequence[Path]) -> Generator[Fact, None, None]:
    return facts_from_child(paths) if is_worth_a_child(paths) else facts_in(paths)


@contextmanager
def read_ahead(paths: Sequence[Path]) -> Iterator[Callable[[], Generator[Fact, None, None]]]:
    """Yield a function that does as `facts_of_files`. The child for its first call, if it has one, starts now."""
    with ExitStack() as stack:
        begun = [_facts_from(stack.enter_context(_child(paths)))] if is_worth_a_child(paths) else []
        yield lambda: begun.pop() if begun else facts_of_files(paths)


def is_worth_a_child(paths: Sequence[Path]) -> bool:
    """Tell whether the paths are large enough, and the machine has a core for it."""
    if STANDARD_INPUT in paths or (os.cpu_count() or 1) < 2:
        return False
    return sum(file.stat().st_size for path in paths for file in event_files(path)) >= _WORTH_A_CHILD


def facts_from_child(paths: Sequence[Path]) -> Generator[Fact, None, None]:
    """Yield what `facts_in` would, and raise what it would. Close the iterator to end the child."""
    with _child(paths) as child:
        yield from _facts_from(child)


class _Fork:
    """A child that is a copy of this process, and so need not import anything. It is used like a `Popen`."""

    def __init__(self, paths: Sequence[Path]) -> None:
        reading, writing = os.pipe()
        self._code: int | None = None
        self.pid = os.fork()
        if not self.pid:
            os.close(reading)
            _serve(paths, writing)
        os.close(writing)
        self.stdout = os.fdopen(reading, "rb")

    def kill(self) -> None:
        if self._code is None:
            os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._code is None:
            self._code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._code


def _may_fork() -> bool:
    """Tell whether this is surely the only thread. Another might hold a lock, which the copy would never get."""
    return len(list(Path("/proc/self/task").glob("*"))) == 1


@contextmanager
def _child(paths: Sequence[Path]) -> Iterator[_Fork | subprocess.Popen[bytes]]:
    command = [sys.executable, "-P", "-m", __name__, *map(str, paths)]
    # The files stay open for paths such as /dev/fd/63, which a shell gives for `<(command)`.
    child = _Fork(paths) if _may_fork() else subprocess.Popen(command, stdout=subprocess.PIPE, close_fds=False)
    with cast(IO[bytes], child.stdout):
        try:
            yield child
        finally:
            child.kill()
            child.wait()


def _facts_from(child: _Fork | subprocess.Popen[bytes]) -> Generator[Fact, None, None]:
    messages = pickle.Unpickler(cast(IO[bytes], child.stdout))
    try:
        while (message := messages.load()) is not None:
            if isinstance(message, UserError):
                raise message
            yield from _whole(message)
    except (EOFError, pickle.UnpicklingError):
        raise UserError(f"the process that reads the events ended early, with code {child.wait()}") from None


def _messages(paths: Sequence[Path]) -> Iterator[list[Fact | Repeat] | UserError | None]:
    """Yield lists of facts, and then the error or None. Only that last word shows that none is missing."""
    facts = chain.from_iterable(map(_facts_under, paths))
    try:
        while batch := list(islice(facts, _FACTS_A_MESSAGE)):
            yield batch
    except UserError as error:
        yield error
    else:
        yield None


def _pickled(messages: Iterable[object]) -> Iterator[bytes]:
    """Yield the messages for one Unpickler. What its memo has already, above all a gist, is sent as a mere number."""
    # This protocol names each place in the memo, so the reader's is overwritten once the writer's is cleared.
    pickler = pickle.Pickler(buffer := BytesIO(), protocol=3)
    for number, message in enumerate(messages):
        if not number % _MESSAGES_A_MEMO:
            pickler.clear_memo()
        pickler.dump(message)
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def _write(messages: Iterable[bytes], descriptor: int) -> None:
    """Write from a thread, so that decoding goes on while the parent is busy with a batch."""
    unsent: deque[Future[int]] = deque()
    with open(descriptor, "wb") as pipe, ThreadPoolExecutor(1) as writer:
        for message in messages:
            unsent.append(writer.submit(pipe.write, message))
            if len(unsent) > _MESSAGES_AHEAD:
                unsent.popleft().result()


def _serve(paths: Sequence[Path], descriptor: int) -> NoReturn:
    """Be the child. It never returns, since a fork would then go on with its parent's work."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and ends this process.
        collect_garbage_rarely()
        gc.freeze()  # What a fork has inherited is not its to clean up.
        sys.setswitchinterval(0.0005)  # The parent waits this long for each message that is ready.
        with suppress(BrokenPipeError):
            _write(_pickled(_messages(paths)), descriptor)
        os._exit(0)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve([Path(argument) for argument in sys.argv[1:]], sys.stdout.fileno())
