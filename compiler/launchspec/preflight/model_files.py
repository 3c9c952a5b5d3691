"""Find a model's small files: in `model-config`, in a local folder, or on the hub."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from launchspec.base.child_process import run_captured
from launchspec.base.files import replace_file
from launchspec.preflight.cache import Once, digest, read_json
from launchspec.preflight.dry.hub_download import MAX_BYTES
from launchspec.preflight.outcome import NoVerdictError

_SMALL = "*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*_Pooling/config.json", "*_Dense/config.json"
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_DENIED = 401, 403, 404
_HUB_SECONDS = 300
_MAX_HASHED_BYTES = 2**20
# vLLM detects Mistral's format by a weight file's name. This is a safetensors file with no tensors.
_NO_WEIGHTS = (2).to_bytes(8, "little") + b"{}"

Files = Mapping[str, Path | bytes]


class LocalModel(NamedTuple):
    """A local model: the text of its config, its folder, or both."""

    config: str | None
    folder: Path | None


class HubModel(NamedTuple):
    repository: str
    revision: str | None
    key: str  # the spec key that could name local files instead


Origin = LocalModel | HubModel


def origin_of(name: str, revision: str | None, key: str) -> Origin:
    """Return where vLLM would find a model of this name, if it were started on this machine."""
    if os.path.isdir(name):
        return LocalModel(None, Path(name))
    if not _REPOSITORY.fullmatch(name):
        raise NoVerdictError(f"{name} is not a folder on this machine", _hint(key))
    return HubModel(name, revision, key)


def _hint(key: str) -> str:
    return f"name a copy of its config.json, or of its folder, in {key}"


class ModelFinder:
    """Finds each model's files once per run. The hub's answers are also cached between runs."""

    def __init__(self, cache: Path, with_code: bool, refresh: bool) -> None:
        self._cache = cache / "hub"
        self._patterns = (*_SMALL, "*.py") if with_code else _SMALL
        self._refresh = refresh
        self._found: Once[Files] = Once()

    def files(self, origin: Origin, python: Callable[[], str]) -> Files:
        """Return a model's files. `python` gives a Python with the hub's client, and is called on demand."""
        return self._found.get(origin, lambda: self._find(origin, python))

    def _find(self, origin: Origin, python: Callable[[], str]) -> Files:
        if isinstance(origin, HubModel):
            answer = self._from_hub(origin, python)
            weights = dict.fromkeys(answer.get("weights", ()), _NO_WEIGHTS)
            return {**weights, **_matching(Path(answer["folder"]), self._patterns)}
        # Only the headers of weights are read, for their types and names.
        files = _matching(origin.folder, (*self._patterns, "*.safetensors")) if origin.folder else {}
        return files if origin.config is None else {**files, "config.json": origin.config.encode()}

    def _from_hub(self, model: HubModel, python: Callable[[], str]) -> Mapping[str, Any]:
        words = [model.repository, model.revision or "", *self._patterns]
        key = digest([words, os.environ.get("HF_ENDPOINT"), os.environ.get("HF_TOKEN")])
        cached = self._cache / f"{key}.json"
        answer = read_json(cached)
        if not os.path.isdir(answer.get("folder", "/")):
            answer = {}
        if not answer or self._refresh or time.time() - cached.stat().st_mtime > _max_age(answer, model):
            fresh = _ask_hub(python(), words)
            # If the hub cannot be reached, old files are better than none.
            if "folder" in fresh or "folder" not in answer:
                answer = fresh
            if "folder" in fresh or (answer is fresh and fresh.get("status") in _DENIED):
                replace_file(cached, json.dumps(fresh).encode())
        if "folder" in answer:
            return answer
        if answer.get("status") in _DENIED:
            at = f" at {model.revision}" if model.revision else ""
            hint = f"check the name, set HF_TOKEN if it is gated or private, or {_hint(model.key)}"
            raise NoVerdictError(f"the hub has no {model.repository}{at} that this machine may read", hint)
        raise NoVerdictError(
            f"{model.repository} could not be fetched: {answer.get('failure')}", _hint(model.key)
        )


def _max_age(answer: Mapping[str, Any], model: HubModel) -> float:
    """Return seconds. A commit never changes, a branch or a tag may, and access may be granted any time."""
    if "folder" not in answer:
        return 600
    return math.inf if re.fullmatch(r"[0-9a-f]{40}", model.revision or "") else 24 * 3600


def _ask_hub(python: str, words: list[str]) -> dict[str, Any]:
    script = Path(__file__).with_name("dry") / "hub_download.py"
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    command = [python, "-c", script.read_text(encoding="utf-8"), *words]
    try:
        done = run_captured(command, cwd="/", env=os.environ | quiet, timeout=_HUB_SECONDS)
        return dict(json.loads(done.stdout.splitlines()[-1]))
    except subprocess.TimeoutExpired:
        return {"failure": f"the hub did not answer within {_HUB_SECONDS} s"}
    except (ValueError, IndexError):
        return {"failure": "the hub's client crashed"}


def _matching(folder: Path, patterns: tuple[str, ...]) -> Files:
    found = sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    kept = (path for path in found if path.suffix == ".safetensors" or path.stat().st_size <= MAX_BYTES)
    return {path.relative_to(folder).as_posix(): path.absolute() for path in kept}


def write_files(files: Files, folder: Path) -> None:
    """Copy the files into a folder. Only weights are symlinks: vLLM refuses some links that lead outside."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if isinstance(content, Path) and name.endswith(".safetensors"):
            (folder / name).symlink_to(content)
        else:
            (folder / name).write_bytes(_bytes_of(content))


def _bytes_of(content: Path | bytes) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content


def fingerprint(files: Files) -> dict[str, str]:
    """Return a fingerprint of each file: its checksum, or for a large file its size and modification time."""

    def of(content: Path | bytes) -> str:
        if isinstance(content, Path) and (status := content.stat()).st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        return hashlib.sha256(_bytes_of(content)).hexdigest()

    return {name: of(content) for name, content in files.items()}
