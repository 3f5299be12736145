"""`lineagewatch`, in a process that ends with its standard input, and so cannot outlive a demo that is killed."""

import os
import runpy
import signal
import sys
import threading


def _follow_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_follow_parent, daemon=True).start()
    runpy.run_module("lineagewatch", run_name="__main__")
