"""Import a kernel_choices.json, or FLA's `<kernel>.json` files, as a `kind: kernels` spec."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from launchspec.base.problems import Report, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import read_file
from launchspec.edit.kernel_spec import meaning, read_spec, write_spec
from launchspec.importer.formats.kernel_files import choice_from, read_choices_file, read_kernel_files
from launchspec.pipeline.check.kernel_choices import check_choice
from launchspec.pipeline.render.tables.kernels import key_hash
from launchspec.pipeline.resolve.kinds.kernel_model import ANY_DEVICE, KernelChoice

_KERNEL_FILE = re.compile(r'"(?:autotune_entries|default_config)"\s*:|\A\s*\{[^{]*"kwargs"\s*:').search
_CHOICES_FILE = re.compile(r'"choices"\s*:\s*\{').search


def is_kernel_choices(path: Path) -> bool:
    """Tell whether the path looks like kernel choices. It is not parsed, so a damaged file counts too."""
    if path.is_dir():
        return any(_KERNEL_FILE(_json_text(file)) for file in _json_files(path))
    text = _json_text(path)
    return path.name.lower() == "kernel_choices.json" or bool(_KERNEL_FILE(text) or _CHOICES_FILE(text))


def import_kernels(path: Path, name: str) -> str:
    """Return the text of a spec called `name`, after proving that it gives FLA the choices in `path`."""
    comment = [f"Imported from {path.resolve().name}."]
    if path.is_dir() or _KERNEL_FILE(_json_text(path)):
        files = _json_files(path) if path.is_dir() else [path]
        if not files:
            raise Rule.CANNOT_IMPORT.error(f"{path} has no <kernel>.json file")
        choices = [read_kernel_files(files, name)]
        comment.append(f'Those files name no device class: replace "{ANY_DEVICE}" with one, like cuda:sm90.')
        if reordered := ", ".join(_reordered(choices[0])):
            comment.append(f"A key that is not listed may match another entry than before in: {reordered}.")
    else:
        repos = read_choices_file(path)
        choices = [
            choice_from(repos, repo, device, model)
            for repo, model in _model_names(repos).items()
            for device in repos[repo]["choices"]
        ]
        if not choices:
            raise Rule.CANNOT_IMPORT.error(f"{path} has no choices", repos.at)

    report = Report()
    for choice in choices:
        check_choice(choice, report)
    report.raise_if_errors()
    text = write_spec(name, choices, comment)
    _, reread = read_spec(SourceFile(f"{name}.yaml", text), name)
    if sorted(map(meaning, reread)) != sorted(map(meaning, choices)):
        raise Rule.CANNOT_IMPORT.error(f"no spec can express {path} exactly")
    return text


def _json_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.json"))


def _json_text(path: Path) -> str:
    try:
        return read_file(path).text if path.suffix.lower() == ".json" else ""
    except SpecError:
        return ""


def _reordered(choice: KernelChoice) -> list[str]:
    """List the kernels whose entries `generate` reorders. FLA uses the first entry with a similar key."""
    hashes = {
        name: [key_hash(entry.key) for entry in kernel.entries] for name, kernel in choice.kernels.items()
    }
    return [name for name, order in hashes.items() if order != sorted(order)]


def _model_names(repos: Iterable[str]) -> dict[str, str]:
    """Name each repo's model after the repo's last part, with the owner added if names would clash."""

    def safe(text: str) -> str:
        return re.sub(r"[^\w.+-]+", "-", text, flags=re.ASCII).lstrip(".+-")[:150] or "model"

    short = {repo: safe(repo.rstrip("/").rpartition("/")[2]) for repo in repos}
    uses = Counter(name.lower() for name in short.values())
    names, taken = {}, Counter[str]()
    for repo, name in short.items():
        name = name if uses[name.lower()] == 1 else safe(repo)
        taken[name.lower()] += 1
        names[repo] = name if taken[name.lower()] == 1 else f"{name}-{taken[name.lower()]}"
    return names
