"""Run one of the runtime's modules beside the server's imports. A thread would mostly wait for the GIL."""

from __future__ import annotations

import os
import subprocess
import sys
import threading


def run_module(name: str, *words: str, **variables: str) -> None:
    command = [sys.executable, "-P", "-m", name, *words]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ | variables)
    threading.Thread(target=process.wait, daemon=True).start()
