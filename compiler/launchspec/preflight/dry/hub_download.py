"""Download a model's small files from the hub. This is a script, run by the Python that has vLLM.

Its arguments are a repository, a revision and the patterns of the files. It prints one JSON object: the
`folder` that holds them and the names of the repository's `weights`, or else a `failure`.
"""

from __future__ import annotations

import json
import sys
from fnmatch import fnmatch
from importlib import import_module

MAX_BYTES = 64 * 2**20  # a large tokenizer has half of that


def fetch(repository: str, revision: str | None, patterns: list[str]) -> dict[str, object]:
    hub = import_module("huggingface_hub")
    if import_module("huggingface_hub.constants").HF_HUB_OFFLINE:
        return {"folder": hub.snapshot_download(repository, revision=revision, local_files_only=True)}
    entries = hub.HfApi().list_repo_tree(repository, revision=revision, recursive=True)
    sizes = {entry.path: entry.size for entry in entries if hasattr(entry, "size")}
    wanted = [
        name
        for name, size in sizes.items()
        if size <= MAX_BYTES and any(fnmatch(name, p) and name.count("/") == p.count("/") for p in patterns)
    ]
    if not wanted:
        return {"failure": "it has no config.json"}
    return {
        "folder": hub.snapshot_download(repository, revision=revision, allow_patterns=wanted),
        "weights": [name for name in sizes if fnmatch(name, "consolidated*.safetensors")],
    }


if __name__ == "__main__":
    try:
        answer = fetch(sys.argv[1], sys.argv[2] or None, sys.argv[3:])
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        answer = {"failure": str(error).strip().partition("\n")[0][:200], "status": status}
    print(json.dumps(answer))
