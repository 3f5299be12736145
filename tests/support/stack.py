"""The real Alertmanager and Prometheus, on the files of ops/, with every address changed to one of the test's own."""

import shutil
import subprocess
from contextlib import suppress

import httpx
import yaml

from tests.support.programs import ROOT, free_port, require, wait_for

OPS = ROOT / "ops"
# Debian gives it a longer name.
ALERTMANAGER = "alertmanager" if shutil.which("alertmanager") else "prometheus-alertmanager"


def read_yaml(path):
    return yaml.safe_load(path.read_text())


class _Server:
    def __init__(self, program, folder, files, config, flags):
        require(program)
        self.address = f"127.0.0.1:{free_port()}"
        self.url, self._folder = f"http://{self.address}", folder / f"{files}-{self.address.rpartition(':')[2]}"
        shutil.copytree(OPS / files, self._folder)
        (self._folder / "test.yml").write_text(yaml.safe_dump(config))
        self._command = [program, "--config.file=test.yml", f"--web.listen-address={self.address}", *flags]

    def start(self):
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(self._command, cwd=self._folder, stdout=log, stderr=log)
        wait_for(self._is_ready, self._command[0])
        return self

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/-/ready").is_success

    def kill(self, *_):
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, kill

    def get(self, path, **params):
        return httpx.get(self.url + path, params=params, timeout=60).raise_for_status().json()


class Alertmanager(_Server):
    """Its receivers post to /chat and /pager of the inbox, and `chat` also to /slack, as the file's comment has it."""

    def __init__(self, folder, inbox, wait="200ms"):
        config = read_yaml(OPS / "alertmanager" / "alertmanager.yml")
        config["route"].update(group_wait=wait, group_interval=wait)
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"{inbox.url}/{receiver['name']}"}]
        words = {part: f'{{{{ template "lineagewatch.{part}" . }}}}' for part in ("title", "text")}
        config["receivers"][0]["slack_configs"] = [{"api_url": f"{inbox.url}/slack", "send_resolved": True, **words}]
        super().__init__(
            ALERTMANAGER, folder, "alertmanager", config, ["--storage.path=data", "--cluster.listen-address="]
        )

    def alerts(self):
        return self.get("/api/v2/alerts")

    def silences(self):
        return [one for one in self.get("/api/v2/silences") if one["status"]["state"] == "active"]


class Prometheus(_Server):
    def __init__(self, folder, targets, alertmanager):
        config = read_yaml(OPS / "prometheus" / "prometheus.yml")
        config["global"].update(scrape_interval="1s", evaluation_interval="1s")
        [scrape], [alerting] = config["scrape_configs"], config["alerting"]["alertmanagers"]
        scrape["static_configs"], alerting["static_configs"] = [{"targets": targets}], [{"targets": [alertmanager]}]
        super().__init__("prometheus", folder, "prometheus", config, ["--storage.tsdb.path=data"])

    def values(self, query):
        return [float(one["value"][1]) for one in self.get("/api/v1/query", query=query)["data"]["result"]]
