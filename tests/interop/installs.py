"""Installs other people's programs, and keeps them between runs."""

import hashlib
import os
import sys
from pathlib import Path

from tests.producers.support import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lineagewatch"


def virtualenv(requirements, python=sys.executable):
    folder = cached(requirements)
    if not (folder / "ready").exists():
        run(python, "-m", "venv", "--clear", folder)
        run(folder / "bin/pip", "install", "--quiet", "--requirement", requirements)
        (folder / "ready").touch()
    return folder


def jars(pom):
    """Return a folder with the jars that the POM names, without what they depend on."""
    folder = cached(pom)
    if not (folder / "ready").exists():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        run("mvn", "-B", "-q", "-f", pom, goal, "-DexcludeTransitive", f"-DoutputDirectory={folder}")
        (folder / "ready").touch()
    return folder


def cached(manifest):
    digest = hashlib.sha256(manifest.read_bytes()).hexdigest()[:8]
    return CACHE / f"interop-{manifest.parent.name}-{digest}"
