"""Rule too-long-to-start: an argument or a variable is longer than Linux passes to a process."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.base.late_text import Parts, text_by_default
from launchspec.base.problems import Problem, Report
from launchspec.base.rules import Rule
from launchspec.pipeline.check.relevant_settings import find_settings
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.launch.model import Launch, Setting
from launchspec.pipeline.resolve.launch.target_options import Omissions

# MAX_ARG_STRLEN with pages of 4 KiB, less the closing NUL.
MAX_BYTES = 128 * 1024 - 1
# A launch's arguments are added up only if one of them has more bytes than this.
_LARGE = 1024


def check_lengths(subject: Subject, report: Report) -> None:
    launches = subject.project.launches.values()
    large: dict[str, Launch] = {}
    for section, measure in ("serve", _argument_bytes), ("env", _variable_bytes):
        for launch, setting, size in find_settings(launches, section, measure):
            if size <= MAX_BYTES:
                large[launch.stem] = launch
            elif _is_passed_to_process(subject, launch, section, setting.key):
                report.add(_too_long(section, setting, size), launch)
    for launch in large.values():
        report.extend(_check_sum(subject, launch), launch)


def _bytes(parts: Parts) -> int:
    return len(text_by_default(parts).encode(errors="replace"))


def _argument_bytes(setting: Setting) -> int | None:
    """Return the size of the setting's longest word, or None if the whole setting is small."""
    sizes = [_bytes(word) for value in setting.values for word in value.words]
    return max(sizes) if sum(sizes) > _LARGE else None


def _packed_bytes(setting: Setting) -> int:
    """Return the most bytes that the setting adds to SERVE_ARGS."""
    return max((sum(_bytes(word) + 1 for word in value.words) for value in setting.values), default=0)


def _variable_bytes(setting: Setting) -> int | None:
    sizes = (len(setting.key) + 1 + _bytes(value.parts) for value in setting.values)
    return size if (size := max(sizes, default=0)) > MAX_BYTES else None


def _is_passed_to_process(subject: Subject, launch: Launch, section: str, key: str) -> bool:
    # A target that reads no variables writes a file that vLLM opens itself, so the limit does not apply.
    targets = (target for target in launch.targets if subject.abilities(target.name).variables != "none")
    return any(not Omissions(target).has(section, key) for target in targets)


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
    """Warn if SERVE_ARGS is too long to be a single argument, which `sh -fc` needs it to be."""
    for target in launch.targets:
        packed = (setting for key, setting in launch.serve.items() if subject.packs_unquoted(target, key))
        sizes = {setting.key: _packed_bytes(setting) for setting in packed}
        if (total := sum(sizes.values()) - 1) > MAX_BYTES:
            name = target.options.get("args", "SERVE_ARGS")
            yield Rule.TOO_LONG_TO_START.problem(
                f"{name} takes {total:,} bytes, so it can neither be exported nor be given to sh -fc",
                launch.serve[max(sizes, key=sizes.__getitem__)].at,
                hint="give the target quote: shell, and use eval",
                warning=True,
            )
