"""The real `lineagewatch run`, on topics of its own.

with Monitor(brokers, tmp_path, policy={"grace": "0s"}) as monitor:  # started, and ready
    monitor.send(events)                                             # sent, and judged
    monitor.alerts(); monitor.get("/metrics"); monitor.history(); monitor.url
"""

import json
import re
import subprocess

import httpx
import yaml

from tests.support.estate import Estate
from tests.support.programs import LINEAGEWATCH, free_port, wait_for


class Monitor:
    """`where` is a broker's address, or an Estate that several share. `policy` is a dict.

    `flags` go on the command line. Keywords are settings, given as variables: token="x" is LINEAGEWATCH_TOKEN.
    """

    def __init__(self, where, folder, policy=None, flags=(), **settings):
        self.estate = where if isinstance(where, Estate) else Estate(where)
        self.listen = settings.pop("listen", f"127.0.0.1:{free_port()}")
        self.url = f"http://{self.listen}"
        self.folder = folder / f"monitor-{self.listen.rpartition(':')[2]}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir, self.policy_file = self.folder / "data", self.folder / "policy.yaml"
        self.flags, self.settings, self.process = list(flags), settings, None
        self.program = LINEAGEWATCH  # A test may put another release in its place.
        self.set_policy(policy or {})

    def set_policy(self, policy):
        self.policy_file.write_text(yaml.safe_dump(policy, sort_keys=False))

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, kind, *_):
        self.kill()
        if kind:
            print(self.log()[-6000:])

    def start(self, wait=True):
        """Also after `stop` or `kill`, with the same port and data."""
        texts = {name: json.dumps(one) if isinstance(one, list) else str(one) for name, one in self.settings.items()}
        env = {**self.estate.env, **{f"LINEAGEWATCH_{name.upper()}": text for name, text in texts.items()}}
        command = [self.program, "run", "--data-dir", self.data_dir, "--policy", self.policy_file]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--listen", self.listen, *self.flags], env=env, stdout=log, stderr=log
            )
        return self.wait_ready() if wait else self

    def stop(self):
        """SIGTERM. Return the exit code."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def ingest_pid(self):
        """That of this process's ingest child, or None while it has none."""
        listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True)
        rows = (line.split() for line in listed.stdout.splitlines())
        return next(
            (int(pid) for pid, parent, state in rows if int(parent) == self.process.pid and state[0] != "Z"), None
        )

    def get(self, path, **options):
        """The response, or None while nothing listens."""
        assert self.process.poll() is None, f"the monitor exited with {self.process.returncode}:\n{self.log()[-3000:]}"
        token = self.settings.get("token")
        options = {"headers": {"Authorization": f"Bearer {token}"} if token else {}, "timeout": 60, **options}
        try:
            return _HTTP.get(self.url + path, **options)
        except httpx.TransportError:
            return None

    def metric(self, name):
        """The value of lineagewatch_`name`, or None."""
        response = self.get("/metrics")
        match = response and re.search(rf"^lineagewatch_{re.escape(name)} (\S+)$", response.text, re.MULTILINE)
        return float(match[1]) if match else None

    def is_ready(self):
        return (response := self.get("/readyz")) is not None and response.status_code == 200

    def wait_ready(self):
        wait_for(self.is_ready, "the monitor to be ready")
        return self

    def settle(self):
        """Wait until the API shows every event that has been sent, by whomever. The alerts topic follows soon."""
        end = self.estate.wait_ingested()
        wait_for(lambda: self.is_ready() and (self.metric("facts_offset") or 0) >= end, "the monitor to catch up")
        return self

    def send(self, events):
        self.estate.produce(events)
        return self.settle()

    def alerts(self):
        return self.get("/api/v1/alerts").raise_for_status().json()["alerts"]

    def history(self):
        """The history topic, once it agrees with this monitor's API."""
        self.estate.wait_published(self.alerts)
        return self.estate.history()


_HTTP = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
