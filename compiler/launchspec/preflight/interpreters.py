"""Choose the Python that runs a launch's vLLM: the release's own environment, or the one from --python."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from launchspec.base.child_process import run_captured
from launchspec.base.problems import option_at
from launchspec.base.rules import Rule
from launchspec.preflight.cache import Once
from launchspec.preflight.environment import ensure_built, python_of, transformers_for
from launchspec.preflight.outcome import NoVerdictError

# Prints vLLM's version, and a digest of all packages' versions and of the state of vLLM's files,
# since a fork can change without a new version.
_DESCRIBE = """
import glob, hashlib, importlib.metadata, importlib.util, json, os, sys
found = importlib.util.find_spec("vllm")
if not (found and found.origin):
    sys.exit("vLLM is not installed there")
facts = [sys.version, *(sorted(glob.glob(os.path.join(glob.escape(p), "*-info"))) for p in sys.path)]
for folder, _, names in sorted(os.walk(os.path.dirname(found.origin))):
    files = (os.stat(os.path.join(folder, name)) for name in sorted(names) if not name.endswith(".pyc"))
    facts += [(folder, file.st_size, file.st_mtime_ns) for file in files]
print(json.dumps([importlib.metadata.version("vllm"), hashlib.sha256(repr(facts).encode()).hexdigest()]))
"""


class BuiltPythons:
    """An environment for each release, built when a start first needs it."""

    def __init__(self, cache: Path, progress: Callable[[str], None]) -> None:
        self._cache = cache
        self._progress = progress
        self._built: Once[None] = Once()

    def release(self, wanted: str) -> str:
        return wanted

    def identity(self, release: str) -> str:
        """Return the Python's part of a verdict's key. It builds nothing, so CI may cache verdicts alone."""
        return f"{python_of(release, Path())} {transformers_for(release)}"

    def python(self, release: str) -> str:
        self._built.get(release, lambda: ensure_built(release, self._cache, self._progress))
        return str(python_of(release, self._cache))


class UserPython:
    """The Python that --python names, used for every launch whatever its release."""

    def __init__(self, name: str) -> None:
        if not (found := shutil.which(name)):
            hint = "name the program, such as /opt/venv/bin/python"
            raise Rule.USAGE.error(f"--python {name} cannot be run", option_at("--python", name), hint=hint)
        self._python = os.path.abspath(found)
        self._failure = self._release = self._state = ""
        try:
            done = run_captured([self._python, "-c", _DESCRIBE], cwd="/", timeout=60)
            self._failure = (done.stderr.strip().splitlines() or ["it gave no answer"])[-1]
            self._release, self._state = json.loads(done.stdout.splitlines()[-1])
        except (OSError, subprocess.TimeoutExpired):
            self._failure = "it did not run, or gave no answer within a minute"
        except (ValueError, TypeError, IndexError):
            pass

    def release(self, wanted: str) -> str:
        return self._release or wanted

    def identity(self, release: str) -> str:
        return f"{self.python(release)} {self._state}"

    def python(self, release: str) -> str:
        if not self._state:
            hint = "name a Python that has vLLM, or leave --python out"
            raise NoVerdictError(f"{self._python} cannot be used: {self._failure}", hint)
        return self._python
