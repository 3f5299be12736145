"""Gets the snapshot that an export is computed from: from a monitor, from event files, or as it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from lineagewatch.cli.client import MonitorClient
from lineagewatch.cli.options import check_one_source, moment, policy_was_typed
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import format_time, wall_clock
from lineagewatch.policy.load import load_policy
from lineagewatch.reports.snapshot.cut import Cut
from lineagewatch.reports.snapshot.read import Snapshot, is_snapshot, open_snapshot
from lineagewatch.reports.snapshot.write import write_snapshot
from lineagewatch.rules.offline import new_engine_over_files

_MOST_IDS_IN_A_URL = 20


@dataclass(frozen=True)
class SnapshotSource:
    paths: list[Path] | None
    url: str | None
    policy: Path | None
    as_of: str | None

    @property
    def is_events(self) -> bool:
        return bool(self.paths) and not any(map(is_snapshot, self.paths or ()))

    def check(self) -> None:
        """Refuse typed options that this source would ignore. Those from the environment are let through."""
        check_one_source(self.paths, self.url)
        if self.is_events:
            return
        if policy_was_typed(self.policy):
            raise UserError("--policy is for event files: a monitor and a snapshot each have their own policy")
        if self.paths and len(self.paths) > 1:
            raise UserError("a snapshot must be the only --from")
        if self.paths and self.as_of:
            raise UserError("a snapshot holds one moment: --as-of is for event files and monitors")

    @contextmanager
    def snapshot(self, erasures: Sequence[str] = ()) -> Iterator[Snapshot]:
        """Yield the source as an open snapshot that has been checked against its manifest.

        With `erasures`, it may hold no others than these, which is much quicker.
        """
        self.check()
        as_of = moment(self.as_of, "--as-of")
        with TemporaryDirectory(prefix="lineagewatch-") as folder:
            path = Path(folder, "snapshot.duckdb")
            if not self.paths:
                _download(MonitorClient(self.url), as_of, erasures, path)
            elif self.is_events:
                cut = Cut(wall_clock() if as_of is None else as_of, as_of is not None, erasures)
                write_snapshot(new_engine_over_files(self.paths, load_policy(self.policy), as_of), path, cut=cut)
            else:
                path = self.paths[0]
            with open_snapshot(path) as snapshot:
                if not self.is_events:
                    snapshot.verify()
                yield snapshot


def _download(client: MonitorClient, as_of: int | None, erasures: Sequence[str], path: Path) -> None:
    params: dict[str, str | list[str]] = {} if as_of is None else {"as_of": format_time(as_of)}
    if 0 < len(erasures) <= _MOST_IDS_IN_A_URL:
        params["erasure"] = list(erasures)
    with client.stream("GET", "/api/v1/exports/snapshot", timeout=None, params=params) as response:
        if response.headers.get("content-type") != "application/octet-stream":
            raise UserError(f"{client.url} did not answer with a snapshot: is it a Lineagewatch monitor?")
        try:
            with path.open("wb") as file:
                file.writelines(response.iter_bytes())
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from None
