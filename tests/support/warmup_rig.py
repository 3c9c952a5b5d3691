"""Runs warmup in processes of its own, since it changes Triton for the whole of one."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

TESTS = Path(__file__).resolve().parent


class Rig:
    def __init__(self, project, cache=None):
        self.project = project
        self.cache = cache or project.root / "cache"

    def command(self, *argv, **variables):
        path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("LAUNCHSPEC_", "TRITON_", "FLA_"))
        }
        env = inherited | {"PYTHONPATH": path, "TRITON_CACHE_DIR": str(self.cache)} | variables
        return subprocess.run(
            [sys.executable, *map(str, argv)], cwd=self.project.root, env=env, capture_output=True, text=True
        )

    def launchspec(self, *argv, **variables):
        return self.command("-m", "launchspec", *argv, **variables)

    def script(self, text, name="script.py"):
        return [sys.executable, self.project.write(name, textwrap.dedent(text))]

    def python(self, text, **variables):
        """The JSON that a script prints last. Its stderr is kept in `self.err`."""
        done = self.command(self.script(text)[1], **variables)
        self.err = done.stderr
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])
