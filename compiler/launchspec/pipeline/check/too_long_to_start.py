"""Arguments and variables that Linux refuses to pass to a process."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.base.late_text import Parts
from launchspec.base.problems import Problem, Report
from launchspec.base.rules import Rule
from launchspec.pipeline.check.relevant_settings import sift
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.launch.model import Launch, Setting, Target
from launchspec.pipeline.resolve.launch.target_options import Omissions, mapped_flags

# MAX_ARG_STRLEN with pages of 4 KiB, less the closing NUL.
MAX_BYTES = 128 * 1024 - 1
# A launch whose arguments are all smaller is not added up.
_LARGE = 1024


def check_lengths(subject: Subject, report: Report) -> None:
    launches = subject.project.launches.values()
    large: dict[str, Launch] = {}
    for section, judge in ("serve", _argument_bytes), ("env", _variable_bytes):
        for launch, setting, size in sift(launches, section, judge):
            if size <= MAX_BYTES:
                large[launch.stem] = launch
            elif any(_passes(subject, target, section, setting.key) for target in launch.targets):
                report.add(_too_long(section, setting, size), launch)
    for launch in large.values():
        for problem in _check_sum(subject, launch):
            report.add(problem, launch)


def _bytes(parts: Parts) -> int:
    """The size of a text in which each start-time variable has its default, or else is empty."""
    texts = (part if isinstance(part, str) else part.default_text or "" for part in parts)
    return sum(len(text.encode(errors="replace")) for text in texts)


def _argument_bytes(setting: Setting) -> int | None:
    """The size of its longest word, if it is large in all."""
    sizes = [_bytes(word) for case in setting.cases if case.value for word in case.value.words]
    return max(sizes) if sum(sizes) > _LARGE else None


def _spaced_bytes(setting: Setting) -> int:
    """The most that it adds to a variable of words."""
    values = (case.value for case in setting.cases if case.value)
    return max((sum(_bytes(word) + 1 for word in value.words) for value in values), default=0)


def _variable_bytes(setting: Setting) -> int | None:
    sizes = (len(setting.key) + 1 + _bytes(case.value.parts) for case in setting.cases if case.value)
    return size if (size := max(sizes, default=0)) > MAX_BYTES else None


def _passes(subject: Subject, target: Target, section: str, key: str) -> bool:
    # A file that can read no variable is one that vLLM opens itself, so Linux never sees its text.
    return subject.abilities(target.name).variables != "none" and not Omissions(target).has(section, key)


def _too_long(section: str, setting: Setting, size: int) -> Problem:
    hint = "put the text in a file on the machine, and give that file's path"
    if section == "serve" and setting.key != "chat-template":
        hint += ", or pass the argument in a --config file, which the target serve writes"
    return Rule.TOO_LONG_TO_START.problem(
        f"{section}.{setting.key} takes {size:,} bytes, and Linux starts no process with "
        f"{'an argument' if section == 'serve' else 'a variable'} of more than {MAX_BYTES:,}",
        setting.at,
        hint=hint,
    )


def _check_sum(subject: Subject, launch: Launch) -> Iterator[Problem]:
    """Warn where the variable with all the arguments cannot itself be one, as `sh -fc` needs it to."""
    for target in launch.targets:
        if subject.abilities(target.name).packs and target.options.get("quote") != "shell":
            omitted, mapped = Omissions(target), mapped_flags(target).values()
            sizes = {
                key: _spaced_bytes(one)
                for key, one in launch.serve.items()
                if key not in mapped and not omitted.has("serve", key)
            }
            if (total := sum(sizes.values()) - 1) > MAX_BYTES:
                name = target.options.get("args", "SERVE_ARGS")
                yield Rule.TOO_LONG_TO_START.problem(
                    f"{name} takes {total:,} bytes, so it can neither be exported nor be given to sh -fc",
                    launch.serve[max(sizes, key=sizes.__getitem__)].at,
                    hint="give the target quote: shell, and use eval",
                    warning=True,
                )
