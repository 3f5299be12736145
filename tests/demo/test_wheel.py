import re
import sys
import sysconfig
import venv
from pathlib import Path

import httpx

from tests.support.programs import ROOT, run

PACKAGES = ("lineagewatch", "lineagewatch_demo", "lineagewatch_emit", "lineagewatch_runbooks", "lineagewatch_topics")
LEFT_OUT = ("lineagewatch", "deltalake", "pyarrow", "pyiceberg")


def install_wheel(folder):
    """A new virtualenv with the wheel, and links to the dependencies that are installed here. Return its `bin`."""
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder / "dist", ROOT)
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *folder.glob("dist/*.whl"))
    (site,) = folder.glob("venv/lib/*/site-packages")
    for entry in Path(sysconfig.get_path("platlib")).iterdir():
        if any(name in entry.name for name in LEFT_OUT) or entry.suffix == ".pth":
            continue
        if not (site / entry.name).exists():
            (site / entry.name).symlink_to(entry)
    return python.parent


def test_the_demo_runs_from_the_wheel_alone_and_names_the_extra_that_it_lacks(start_demo, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    programs = install_wheel(tmp_path)
    for name in PACKAGES:
        places = run(programs / "python", "-c", f"import {name}; print(*{name}.__path__, sep='\\n')").splitlines()
        assert [Path(place).resolve().is_relative_to(tmp_path.resolve()) for place in places] == [True]

    demo = start_demo(tmp_path, "--port", 0, "--dir", "[1]", program=[programs / "lineagewatch"])
    demo.wait_for("Press Ctrl-C to stop")
    assert len(re.findall("RESOLVED", demo.shown)) == 3
    assert "pip install 'lineagewatch[tables]'" in demo.shown
    assert (tmp_path / "[1]/run-1/art30.pdf").read_bytes().startswith(b"%PDF")
    pages = {
        "/erasure?id=DSR-1042": "<svg",
        "/runbooks/dropped_purpose": "never_declared",
        "/api/v1/exports/art30?format=html&lang=de": "Verarbeitungstätigkeiten",
    }
    for path, words in pages.items():
        assert words in httpx.get(demo.url + path, trust_env=False, timeout=90).raise_for_status().text
    demo.process.terminate()
    assert demo.exit_code() == 0
    demo.assert_nothing_is_left()
