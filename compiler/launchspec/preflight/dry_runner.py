"""Run dry starts. Each distinct one runs once, and its answer is cached under a digest of its inputs."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from launchspec.base.files import draft_folder
from launchspec.base.secrets import mask
from launchspec.base.user_cache import cache_folder
from launchspec.catalog.gpus import Card, find_cards
from launchspec.preflight.build_lock import remove_abandoned
from launchspec.preflight.cache import Once, digest, remove_unmasked_files
from launchspec.preflight.dry.kernels.saved_results import NEW_RESULTS, add_results, read_results
from launchspec.preflight.dry_input import DryRunInput
from launchspec.preflight.hardware import with_amd_caveat
from launchspec.preflight.interpreters import BuiltPythons, UserPython
from launchspec.preflight.model_files import LocalModel, ModelFiles, ModelFinder, fingerprint, write_files
from launchspec.preflight.options import PreflightOptions
from launchspec.preflight.outcome import NoVerdictError, Outcome, read_answer
from launchspec.preflight.verdict_store import VerdictStore
from launchspec.preflight.warm_processes import WarmProcesses

_ENOUGH_GPUS = 1024
_CONTROL = LocalModel(
    '{"architectures": ["LlamaForCausalLM"], "model_type": "llama", "dtype": "float16", "hidden_size": 4096,'
    ' "num_attention_heads": 32, "num_hidden_layers": 2}',
    None,
)
# Faults of this machine, which a library may catch and report as something else.
_MACHINE_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|Cannot allocate memory|\bMemoryError"
    r"|Too many open files(?!`)"  # vLLM quotes this in a warning about ulimit
    r"|Input/output error|Read-only file system|a dry start (opens|runs|writes) no|[Oo]ffline mode is enabled"
)
_MIN_FREE_BYTES = 2**24


class DryRunner:
    """Runs and caches dry starts. It may be used from several threads, and must be closed."""

    def __init__(self, options: PreflightOptions, workers: int) -> None:
        self._options = options
        folder, python = cache_folder(), options.python
        self.pythons = BuiltPythons(folder, options.progress) if python is None else UserPython(python)
        remove_unmasked_files(folder)
        remove_abandoned(folder / "environments")
        self._store = VerdictStore(folder / "verdicts")
        self._models = ModelFinder(folder, options.trust_remote_code, options.refresh)
        self._cleanup = contextlib.ExitStack()
        self._scratch = self._cleanup.enter_context(draft_folder(Path(tempfile.gettempdir()), 0o700))
        self._processes = WarmProcesses(self._scratch, min(workers, 6) + 2, python is not None)
        self._outcomes: Once[Outcome] = Once()
        self._announced: Once[None] = Once()

    def close(self) -> None:
        self._processes.close()
        self._cleanup.close()

    def models(self, start: DryRunInput) -> dict[str, ModelFiles]:
        """Return each model in the start's working folder, by its path."""
        python = partial(self.pythons.python, start.release)
        return {path: self._models.find(origin, python) for path, origin in start.folders.items()}

    def outcome(self, start: DryRunInput) -> Outcome:
        if start.card:
            return self._on_card(start, start.card)
        refusals = []
        for name in start.reference_cards:
            outcome = self._on_card(start, find_cards(name)[0])._replace(graphs=None)
            if outcome.verdict != "refused" or outcome.stage == "arguments":
                note = f"whether it fits and suits its card, since `gpu:` names none; it ran as on the {name}"
                return outcome._replace(not_looked_at=(note, *outcome.not_looked_at))
            refusals.append(outcome)
        return refusals[0]

    def _on_card(self, start: DryRunInput, card: Card) -> Outcome:
        try:
            outcome = self._recall_or_run(start, card)
            return with_amd_caveat(outcome) if card.gfx else outcome
        except NoVerdictError as error:
            return Outcome("unknown", error.reason, error.hint)
        except OSError as error:
            return Outcome("unknown", str(error))

    def _recall_or_run(self, start: DryRunInput, card: Card) -> Outcome:
        identity, models = self.pythons.identity(start.release), self.models(start)
        has_code = start.serve.is_on("trust-remote-code")
        job = {
            "arguments": start.arguments,
            "env": start.env,
            "card": card._asdict() | {"name": None},
            "gpus": start.gpus or _ENOUGH_GPUS,
            "tries_all_parsers": start.tries_all_parsers,
            "stops_at_pool": start.stops_at_pool,
            "stops_at_server": start.stops_at_server,
            "sized": start.card is not None,
            # The wheel that is read is for x86, and other builds have code for other cards.
            "same_build": (self._options.python is not None or not start.other_build)
            and not card.has_arm_host,
            "without_code": list(models) if has_code and not self._options.trust_remote_code else [],
            "served": {path: origin.is_served for path, origin in start.folders.items()},
            "trusted": has_code and self._options.trust_remote_code,
        }
        files = {path: fingerprint(model.files) for path, model in models.items()}
        key = digest([_source_digest(), identity, job, files, fingerprint(_named_files(start))])

        def compute() -> Outcome:
            if self._options.refresh:
                return self._run(key, start, card, job)
            recalled = self._store.recall(key, self.pythons.packages(start.release))
            return recalled or self._run(key, start, card, job)

        return self._outcomes.get(key, compute)

    def _run(self, key: str, start: DryRunInput, card: Card, job: Mapping[str, Any]) -> Outcome:
        """Run a start, and remember its verdict if that is surely about the launch."""
        python = self.pythons.python(start.release)
        packages = self.pythons.packages(start.release)
        note = f"running the start-up of vLLM {self.pythons.release(start.release)}"
        self._announced.get(note, partial(self._options.progress, note))
        answer, log = self._answer(python, start, job)
        if isinstance(answer, dict):
            answer["skipped"] += self.pythons.caveats(start.release)
        outcome = read_answer(answer) if isinstance(answer, dict) else answer
        is_sound = not _MACHINE_FAULT.search(log) and _has_room(self._scratch)
        if outcome.verdict == "refused" and _MACHINE_FAULT.search(outcome.reason):
            outcome = Outcome("unknown", outcome.reason)
        elif outcome.verdict == "refused" and start.folders.get(start.model) == _CONTROL:
            is_sound = False
        elif outcome.verdict == "refused" and outcome.stage not in ("arguments", "build", "memory"):
            # A minimal model shows whether the refusal is the launch's, or would meet any launch here.
            minimal = DryRunInput(start.release, card, None, "control", {}, {}, {"control": _CONTROL})
            control = self._on_card(minimal._replace(stops_at_pool=not outcome.ended_after_pool), card)
            is_sound &= control.verdict == "ok"
            if control.reason == outcome.reason:
                outcome = Outcome("unknown", f"any model fails here, perhaps on a stand-in: {outcome.reason}")
        if isinstance(answer, dict) and is_sound and outcome.verdict != "unknown":
            self._store.remember(key, packages, answer)
        else:
            self._store.forget(key)
        path = self._store.keep_log(key, log, start.secrets | start.variables)
        if outcome.verdict != "unknown":
            return outcome
        repair = self.pythons.repair(start.release) if re.search("[Ii]mport|Module", outcome.reason) else ""
        hints = outcome.hint, repair, f"vLLM's log is {path}" if path else ""
        return outcome._replace(hint="; ".join(filter(None, hints)))

    def _answer(
        self, python: str, start: DryRunInput, job: Mapping[str, Any]
    ) -> tuple[dict[str, Any] | Outcome, str]:
        """Return the child's answer, or an unknown outcome if it gave none, and its log."""
        with (
            tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder,
            # It has no name, so that even a killed run leaves no log with secrets behind.
            tempfile.TemporaryFile(dir=self._scratch) as log,
        ):
            for path, model in self.models(start).items():
                write_files(model.files, Path(folder, path))
            answer: dict[str, Any] | Outcome
            saved = self.pythons.kernel_results(start.release)
            try:
                limits = {"folder": folder, "seconds": self._options.timeout}
                limits["saves_bytecode"] = self._options.python is None
                limits["kernel_results"] = str(saved)
                answer = self._processes.run(python, {**job, **limits}, log)
                for ending in answer["least"], answer["most"]:
                    if "reason" in ending:
                        ending["reason"] = _shortened(mask(ending["reason"], start.secrets))
                for finding in answer["findings"]:
                    finding |= {key: mask(finding[key], start.secrets) for key in ("message", "hint")}
                answer["skipped"] = [mask(note, start.secrets) for note in answer["skipped"]]
            except NoVerdictError as error:
                answer = Outcome("unknown", mask(error.reason, start.secrets), error.hint)
            if not job["trusted"]:  # a model's own code could have written anything
                add_results(saved, read_results(Path(folder, NEW_RESULTS)))
            log.seek(0)
            return answer, log.read().decode(errors="replace")


def _shortened(reason: str, limit: int = 700) -> str:
    return reason if len(reason) <= limit else f"{reason[:limit]}..."


def _has_room(folder: Path) -> bool:
    return shutil.disk_usage(folder).free >= _MIN_FREE_BYTES


def _named_files(start: DryRunInput) -> dict[str, Path]:
    """Find the files of this machine that an argument names, such as a plugin in a JSON value."""
    names = re.findall(r"""(?<![\w:/])/[^\s"',]+""", " ".join(start.arguments))
    return {name: Path(name) for name in names if os.path.isfile(name) and os.access(name, os.R_OK)}


@cache
def _source_digest() -> str:
    return digest([path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.rglob("*.py"))])
