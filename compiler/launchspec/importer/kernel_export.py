"""Write FLA folders straight from a kernel_choices.json, with no spec in between."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from launchspec.base.files import replace_files
from launchspec.base.problems import Report, option_at, suggest
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map
from launchspec.catalog import fla_kernels
from launchspec.importer.formats.kernel_files import choice_from, read_choices_file
from launchspec.pipeline.check.kernel_choices import check_choice
from launchspec.pipeline.render.output import has_header
from launchspec.pipeline.render.tables.kernels import RECORD_FILE, render_kernel
from launchspec.pipeline.resolve.kinds.kernel_model import KernelChoice
from launchspec.pipeline.validate.names import Names
from launchspec.pipeline.write.ownership import head_of, is_kernel_file


def export_choices(
    file: Path,
    out: Path,
    models: Sequence[str],
    warnings: Report,
    *,
    device_class: str | None = None,
    fla: str | None = None,
    unchecked: Sequence[str] = (),
    on_remove: Callable[[Path], None] = lambda _: None,
) -> list[KernelChoice]:
    """Write the folder out/NAME for each REPO=NAME of `models`, and return their choices."""
    repos = read_choices_file(file)
    wanted = _wanted(models, repos)
    device = device_class or _only_device(repos, [repo for repo, _ in wanted])
    report = Report()
    choices = []
    for repo, name in wanted:
        with report.catching():
            choices.append(_choice(repos, repo, device, name))
            check_choice(choices[-1], report, unchecked)
        if file.resolve().parent == (out / name).resolve():
            report.add(
                Rule.USAGE.problem(f"{file} lies in {out / name}, where every *.json is read as a kernel's")
            )
    _check_fla(choices, fla, report)
    report.raise_if_errors()
    for problem in report.problems:
        warnings.add(problem)
    for path in _write(choices, out):
        path.unlink()
        on_remove(path)
    return choices


def _wanted(options: Sequence[str], repos: Map) -> list[tuple[str, str]]:
    wanted, names = [], Names("model")
    for option in options:
        at = option_at("--model", option)
        repo, equals, name = option.rpartition("=")
        if not equals:
            raise Rule.USAGE.error(
                "--model takes REPO=NAME", at, hint="NAME is the folder to write under OUT"
            )
        if repo not in repos:
            raise Rule.UNKNOWN_NAME.error(
                f'{repos.file.name} has no repo "{repo}"', at, hint=suggest(repo, repos)
            )
        names.claim(name, at)
        wanted.append((repo, name))
    return wanted


def _only_device(repos: Map, chosen: list[str]) -> str:
    devices: list[str] = sorted({device for repo in chosen for device in repos[repo]["choices"]})
    if not devices:
        raise Rule.BAD_KERNELS.error(f"{chosen[0]} has no choices", repos.key_at(chosen[0]))
    if devices[1:]:
        raise Rule.USAGE.error(
            f"the choices are for {', '.join(devices)}", hint="pick one with --device-class"
        )
    return devices[0]


def _choice(repos: Map, repo: str, device: str, name: str) -> KernelChoice:
    recorded = repos[repo]["choices"]
    for spelling in recorded:
        if device in (spelling, spelling.replace(":", "-")):
            return choice_from(repos, repo, spelling, name)
    hint = f"it has them for {', '.join(recorded) or 'no device class'}"
    raise Rule.BAD_KERNELS.error(f"{repo} has no choices for {device}", repos.key_at(repo), hint=hint)


def _check_fla(choices: list[KernelChoice], version: str | None, report: Report) -> None:
    recorded = sorted({choice.fla or "of no stated version" for choice in choices})
    if version is None and recorded[1:]:
        hint = "one image has one FLA: export these models apart"
        report.add(
            Rule.BAD_KERNELS.problem(
                f"the choices were recorded under FLA {' and '.join(recorded)}", hint=hint
            )
        )
    for choice in choices:
        if version not in (None, choice.fla):
            report.add(
                Rule.BAD_KERNELS.problem(
                    f"{choice.repo} was recorded under FLA {choice.fla or 'of no stated version'}, "
                    f"not {version}",
                    choice.at,
                    hint=f"record its choices again under FLA {version}",
                )
            )


def _write(choices: list[KernelChoice], out: Path) -> list[Path]:
    """Write every folder or none. Returns the files in them that are left from other choices."""
    files = {
        out / choice.model / f"{name}.json": render_kernel(name, kernel)
        for choice in choices
        for name, kernel in choice.kernels.items()
    }
    present = [
        path for choice in choices for path in sorted((out / choice.model).glob("*")) if path.is_file()
    ]
    if foreign := [path for path in present if path in files and not _is_flas(path)]:
        raise Rule.FILE_IN_THE_WAY.error(
            f"{foreign[0]} is in the way, and does not hold a kernel's choices", hint="move it away"
        )
    replace_files(files)
    return [path for path in present if path not in files and _is_flas(path)]


def _is_flas(path: Path) -> bool:
    # A record that `generate` left there would describe other choices.
    if path.name == RECORD_FILE:
        return has_header(head_of(path))
    # FLA also reads a bare config, by the file's name alone.
    return path.suffix == ".json" and (
        any(path.stem in fla_kernels.catalog(release) for release in fla_kernels.releases())
        or is_kernel_file(path)
    )
