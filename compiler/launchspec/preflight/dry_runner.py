"""Run dry starts. Each distinct one runs once, and its answer is cached under a digest of its inputs."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from launchspec.base.files import replace_file
from launchspec.catalog.gpus import Card, find_cards
from launchspec.preflight.cache import Once, cache_folder, digest, read_json
from launchspec.preflight.dry_input import DryRunInput
from launchspec.preflight.interpreters import BuiltPythons, UserPython
from launchspec.preflight.model_files import Files, LocalModel, ModelFinder, fingerprint, write_files
from launchspec.preflight.outcome import NoVerdictError, Outcome, read_answer
from launchspec.preflight.warm_processes import WarmProcesses

# A launch that names no card is refused only if it is refused on all of these, of three generations.
_REFERENCE_CARDS = "H200", "B200", "A100 80GB"
_ENOUGH_GPUS = 1024
_CONTROL = LocalModel(
    '{"architectures": ["LlamaForCausalLM"], "model_type": "llama", "dtype": "float16", "hidden_size": 4096,'
    ' "num_attention_heads": 32, "num_hidden_layers": 2}',
    None,
)
# Failures that may come from this machine's state at the time, and so are not cached.
_TRANSIENT = re.compile(r"OSError|MemoryError|crashed|allocate memory")


class PreflightOptions(NamedTuple):
    """The options of a preflight run."""

    python: str | None = None
    trust_remote_code: bool = False
    timeout: int = 120  # seconds, for one dry start
    jobs: int | None = None
    refresh: bool = False
    progress: Callable[[str], None] = print


class DryRunner:
    """Runs and caches dry starts. It may be used from several threads, and must be closed."""

    def __init__(self, options: PreflightOptions, workers: int) -> None:
        self._options = options
        self._cache = cache_folder()
        python = options.python
        self.pythons = BuiltPythons(self._cache, options.progress) if python is None else UserPython(python)
        self._models = ModelFinder(self._cache, options.trust_remote_code, options.refresh)
        self._scratch = tempfile.TemporaryDirectory(
            prefix="launchspec-preflight-", ignore_cleanup_errors=True
        )
        self._processes = WarmProcesses(Path(self._scratch.name), min(workers, 6) + 2, python is not None)
        self._outcomes: Once[Outcome] = Once()
        self._announced: Once[None] = Once()

    def close(self) -> None:
        self._processes.close()
        self._scratch.cleanup()

    def files(self, start: DryRunInput) -> dict[str, Files]:
        """Return the files of each model in the start's working folder, by the model's path."""
        python = partial(self.pythons.python, start.release)
        return {path: self._models.files(origin, python) for path, origin in start.folders.items()}

    def outcome(self, start: DryRunInput) -> Outcome:
        if start.card:
            return self._with_control(start, start.card)
        refusals = []
        for name in _REFERENCE_CARDS:
            outcome = self._with_control(start, find_cards(name)[0])
            if outcome.verdict != "refused" or outcome.stage == "arguments":
                note = f"whether it fits and suits its card, since `gpu:` names none; it ran as on the {name}"
                return outcome._replace(graphs=None, not_looked_at=(note, *outcome.not_looked_at))
            refusals.append(outcome)
        return refusals[0]._replace(graphs=None)

    def _with_control(self, start: DryRunInput, card: Card) -> Outcome:
        """Run a start. A refusal becomes unknown if a minimal control model gets the same one."""
        outcome = self._on_card(start, card)
        if outcome.verdict != "refused" or outcome.stage in ("arguments", "memory"):
            return outcome
        control = DryRunInput(start.release, card, None, "control", {}, {}, {"control": _CONTROL}, (), False)
        if self._on_card(control, card).reason != outcome.reason:
            return outcome
        return Outcome("unknown", f"any model fails here, perhaps on a stand-in: {outcome.reason}")

    def _on_card(self, start: DryRunInput, card: Card) -> Outcome:
        try:
            identity, folders = self.pythons.identity(start.release), self.files(start)
        except NoVerdictError as error:
            return Outcome("unknown", error.reason, error.hint)
        without_code = start.serve.is_on("trust-remote-code") and not self._options.trust_remote_code
        job = {
            "arguments": start.arguments,
            "env": start.env,
            "card": card._asdict() | {"name": None},
            "gpus": start.gpus or _ENOUGH_GPUS,
            "sized": start.card is not None,
            "without_code": list(folders) if without_code else [],
        }
        fingerprints = {path: fingerprint(files) for path, files in folders.items()}
        key = digest([_dry_source_digest(), identity, job, fingerprints])
        run = partial(self._run, key, start.release, job, folders)
        return self._outcomes.get(key, lambda: self._cached(key) or run())

    def _path(self, key: str, suffix: str) -> Path:
        return self._cache / "verdicts" / f"{key}{suffix}"

    def _cached(self, key: str) -> Outcome | None:
        answer = None if self._options.refresh else read_json(self._path(key, ".json"))
        try:
            return self._with_log(read_answer(answer), key) if answer else None
        except (KeyError, TypeError):
            return None

    def _run(self, key: str, release: str, job: Mapping[str, Any], folders: Mapping[str, Files]) -> Outcome:
        log = self._path(key, ".log")
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            python = self.pythons.python(release)
            note = f"running the start-up of vLLM {self.pythons.release(release)}"
            self._announced.get(note, partial(self._options.progress, note))
            with tempfile.TemporaryDirectory(dir=self._scratch.name, ignore_cleanup_errors=True) as folder:
                for path, files in folders.items():
                    write_files(files, Path(folder, path))
                where = {"folder": folder, "log": str(log), "seconds": self._options.timeout}
                answer = self._processes.run(python, {**job, **where})
        except NoVerdictError as error:
            return self._with_log(Outcome("unknown", error.reason, error.hint), key)
        outcome = read_answer(answer)
        if not (outcome.verdict == "unknown" and _TRANSIENT.search(outcome.reason)):
            replace_file(self._path(key, ".json"), json.dumps(answer).encode())
        return self._with_log(outcome, key)

    def _with_log(self, outcome: Outcome, key: str) -> Outcome:
        log = self._path(key, ".log")
        if outcome.verdict != "unknown" or not log.exists():
            return outcome
        return outcome._replace(hint="; ".join(filter(None, (outcome.hint, f"vLLM's log is {log}"))))


@cache
def _dry_source_digest() -> str:
    return digest(
        [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("dry/*.py"))]
    )
