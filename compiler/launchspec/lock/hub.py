"""Fetch a model's commit and its small files from the Hugging Face hub, with the user's login."""

from __future__ import annotations

import json
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors

from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import MAX_FILE_BYTES
from launchspec.base.value_text import as_mapping
from launchspec.pipeline.resolve.lock.entries import Entry
from launchspec.pipeline.resolve.lock.references import Reference

# The files that the checks and preflight read. They need no vocabulary.
_COPIED_FILES = (
    "config.json", "generation_config.json", "tokenizer_config.json", "chat_template.jinja",
    "chat_template.json", "additional_chat_templates/tool_use.jinja", "processor_config.json",
    "preprocessor_config.json", "params.json", "hf_quant_config.json", "quantize_config.json",
    "quant_config.json", "adapter_config.json", "modules.json", "sentence_bert_config.json",
    "[0-9]_Pooling/config.json", "[0-9]_Dense/config.json",
)  # fmt: skip
_TOKENIZER_KEYS = "tokenizer_class", "auto_map", "model_max_length", "chat_template"


def ask_hub(reference: Reference, commit: str | None, timeout: float) -> tuple[Entry, dict[str, bytes]]:
    """Return the model's entry and the files to copy into the lock, at `commit` or else at its revision."""
    api = huggingface_hub.HfApi()
    try:
        revision = commit or reference.revision
        info = api.model_info(reference.name, revision=revision, files_metadata=True, timeout=timeout)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
        # A mirror may list the files without their sizes.
        weights = [sizes[n] or _size(reference.name, n, info.sha, timeout) for n in _weight_files(sizes)]
        small = (name for name, size in sizes.items() if size <= MAX_FILE_BYTES)
        names = sorted(name for name in small if any(fnmatchcase(name, glob) for glob in _COPIED_FILES))
        paths = {n: api.hf_hub_download(reference.name, n, revision=info.sha) for n in names}
    # The client also raises the errors of its HTTP library, and that library differs between its releases.
    except Exception as error:
        raise _explain_error(error, reference) from None
    files = {name: _trimmed(name, Path(path).read_bytes()) for name, path in paths.items()}
    size = sum(weights) if weights and all(weights) else None
    return Entry(reference.name, reference.revision, info.sha, tuple(files), size), files


def _trimmed(name: str, content: bytes) -> bytes:
    if name != "tokenizer_config.json":
        return content
    # The rest of this file is megabytes of tokens.
    data = as_mapping(content.decode(errors="replace"))
    return f"{json.dumps({key: data[key] for key in _TOKENIZER_KEYS if key in data}, indent=2)}\n".encode()


def _weight_files(names: Collection[str]) -> list[str]:
    """List the weight files that vLLM loads. Many repositories have the weights in several formats."""
    for pattern in "model*.safetensors", "*.safetensors", "*model*.bin", "*.pt":
        if found := [name for name in names if "/" not in name and fnmatchcase(name, pattern)]:
            return found
    return []


def _size(repository: str, name: str, commit: str | None, timeout: float) -> int:
    """Ask for a file's size. Return 0 if the file is listed but not served."""
    url = huggingface_hub.hf_hub_url(repository, name, revision=commit)
    try:
        return huggingface_hub.get_hf_file_metadata(url, timeout=timeout).size or 0
    except errors.HfHubHTTPError:
        return 0


def _explain_error(error: Any, reference: Reference) -> SpecError:
    name, status = reference.name, getattr(getattr(error, "response", None), "status_code", None)
    login = "log in with `hf auth login`, or set HF_TOKEN"
    if isinstance(error, errors.RevisionNotFoundError):
        at = reference.revision_at or reference.at
        message, hint = f'{name} has no revision "{reference.revision}"', "name a branch, a tag or a commit"
        return Rule.UNKNOWN_REFERENCE.error(message, at, hint=hint)
    if isinstance(error, errors.GatedRepoError):
        hint = f"accept its terms on its page, and {login}"
        message = f"{name} is gated, and you have no access"
        return Rule.UNKNOWN_REFERENCE.error(message, reference.at, hint=hint)
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        hint = f"check the name; if it is private, {login}; if it is a folder, write ./{name}"
        message = f"the hub has no {reference.role} {reference} that you may read"
        positions = filter(None, (reference.at, reference.revision_at))
        return Rule.UNKNOWN_REFERENCE.error(message, *positions, hint=hint)
    cause = f"status {status}" if status else type(error).__name__
    hint = "check the connection, HF_ENDPOINT and HF_HUB_OFFLINE, and try again"
    return Rule.NO_ANSWER.error(f"the hub gave no answer for {name} ({cause})", reference.at, hint=hint)
