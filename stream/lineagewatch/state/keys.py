"""The keys of the store. The first byte says what the entry is. Names and ids never hold a NUL."""

import struct

from lineagewatch.state.records import RunRecord
from lineagewatch.state.timeline import Tick

STORE_VERSION = 3

META = b"m"  # name -> a small value
DATASET = b"d"  # name -> DatasetRecord
JOB = b"j"  # name -> JobRecord
SHAPE = b"s"  # number -> Shape
SHAPE_RUNS = b"n"  # number -> how many runs have it, by status
RUN = b"r"  # job number, run id -> RunRecord
NEWEST_FIRST = b"o"  # job number, start counted backwards, run id
TIMELINE = b"t"  # shape number, status, start, end, run id
ERASING_RUN = b"e"  # job number, run id
BLOB = b"b"  # id -> JSON rows
REJECTION = b"x"  # place -> Rejection
RETRY = b"y"  # place
NOTICE = b"c"  # hash -> a gap, a policy, or an operator's command that is on no request
RUN_FAMILY = b"u"  # run id -> RunFamily
VERSION = b"v"  # dataset, NUL, version -> VersionUse
OBSERVATION = b"i"  # only in format 2: hash -> a DatasetFact with an inspection, a probe or a purge
SEARCH = b"f"  # time, hash -> a DatasetFact of a search
CORRECTION = b"k"  # id -> Correction
PIECE = b"p"  # id, index -> bytes
# The rest came with format 3. What is in brackets is in MessagePack.
INSPECTED = b"h"  # dataset -> InspectionSummary
INSPECTION = b"l"  # dataset, NUL, [TableState], the start of a day -> the times within it
COMMIT = b"g"  # dataset, NUL, time, version -> each way in which it was described, and when last
PURGE = b"z"  # dataset, NUL, [Purge]
ANSWERS = b"a"  # request in lower case, NUL, dataset -> its answers
PROBE = b"q"  # dataset, NUL, start, end -> the numbers of its answers, as ranges
# What the facts under SEARCH add up to. A journal is its id, and whether it only samples.
JOURNAL = b"J"  # [journal] -> the serials that have come, and how many people it seeks
SWEEP = b"W"  # [journal, store, Pass]
LISTED = b"L"  # [journal, store, ResultKey] -> what is held in memory of its results
RESULTS = b"R"  # the same -> its results
FOUND = b"F"  # [journal, Reading] -> the requests with a match
PERSON = b"P"  # [journal, request] -> Person
POLICY = b"D"  # the hash of a PolicyChange -> its document, which it lacks under NOTICE
WORD = b"w"  # request, NUL, hash -> an operator's command on it, or a message to its ticket
COMMANDED = b"C"  # a dataset that such a command names
PACKED = b"T"  # shape number, the end of the last key of TIMELINE that it holds -> spans of completed runs
PACKED_UP_TO = b"U"  # shape number -> the end of the last key of TIMELINE that is packed
SUBMISSION = b"S"  # key -> the time of the first submission with it
# All that begins with SETTLED follows from the rest, and can be deleted together. See rules/erasure/settled.
SETTLED = b"Z"
SETTLED_BY = SETTLED + b"v"  # -> a digest of the release and the policy
UNREVIEWED = SETTLED + b"j"  # number -> the Changes of a batch

_BIAS = 2**63  # so that times before 1970 sort first
number = struct.Struct(">I").pack
_TWO_TIMES = struct.Struct(">QQ")
_ONE_TIME = struct.Struct(">Q")
TIME_SIZE = _ONE_TIME.size


def run(job_number: int, run_id: str) -> bytes:
    return RUN + number(job_number) + run_id.encode()


def named(kind: bytes, name: str) -> bytes:
    """Return what the keys of that kind begin with that belong to one dataset or request."""
    return kind + name.encode() + b"\0"


def versions(dataset: str) -> bytes:
    return named(VERSION, dataset)


def time(moment: int) -> bytes:
    return _ONE_TIME.pack(_BIAS + moment)


def read_time(key: bytes) -> int:
    """Return the time with which the key ends."""
    return int.from_bytes(key[-TIME_SIZE:]) - _BIAS


def backwards(start: int) -> bytes:
    return _ONE_TIME.pack(_BIAS - start)


def newest_first(job_number: int, of: RunRecord) -> bytes:
    return NEWEST_FIRST + number(job_number) + backwards(of.start) + of.id.encode()


def read_newest_first(rest: bytes) -> tuple[int, str]:
    """Return the start and the run id."""
    return _BIAS - _ONE_TIME.unpack_from(rest)[0], rest[_ONE_TIME.size :].decode()


def timeline(shape: int, status: int) -> bytes:
    return TIMELINE + number(shape) + bytes((status,))


def ticks(start: Tick, end: Tick) -> bytes:
    return _TWO_TIMES.pack(start + _BIAS, end + _BIAS)


def read_ticks(rest: bytes) -> tuple[Tick, Tick]:
    start, end = _TWO_TIMES.unpack_from(rest)
    return start - _BIAS, end - _BIAS


def search(moment: int, digest: bytes) -> bytes:
    return SEARCH + time(moment) + digest
