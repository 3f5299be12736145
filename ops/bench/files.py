"""`check` beside the peer, and on ten times as much."""

from collections.abc import Iterator
from pathlib import Path

from ops.bench import estate, peer
from ops.bench.results import LINEAGEWATCH, Result, run_measured

_MANY = 2_000_000


def measure(folder: Path) -> Iterator[Result]:
    path = peer.shared_file(folder)
    ours, theirs = peer.in_turns(folder, lambda: run_measured([LINEAGEWATCH, "check", path, "--format", "json"]))
    ratio = theirs.seconds / ours.seconds
    yield Result(
        f"`check` against `qedro ropa`, {peer.EVENTS:,} events of {path.stat().st_size / peer.EVENTS:,.0f} bytes",
        f"{ratio:.1f}x as fast ({ours} against {theirs})",
        "4x, under 400 MiB",
        ratio >= 4 and ours.mebibytes < 400,
    )
    estate.write(_MANY, large := folder / "many.ndjson")
    many = run_measured([LINEAGEWATCH, "check", large, "--format", "json"])
    large.unlink()
    ratio = (many.seconds / _MANY) / (ours.seconds / peer.EVENTS)
    yield Result(
        f"`check` on {_MANY:,} events, time per event",
        f"{ratio:.2f}x ({many})",
        "within 1.3x, under 600 MiB",
        ratio <= 1.3 and many.mebibytes < 600,
    )
