"""The edits that move a project to another vLLM release. Each is tried in memory, and kept only if proved."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from launchspec.base.encoding import to_bytes, to_text
from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.source import Folder, decode
from launchspec.base.value_text import to_parts
from launchspec.catalog.images import with_release
from launchspec.catalog.model import Catalog
from launchspec.catalog.replacements import Replacement, replacement_in
from launchspec.edit import renames
from launchspec.edit.splice import NotEditable
from launchspec.pipeline.check.vllm.image_release import images_of
from launchspec.pipeline.compile import resolve_project
from launchspec.pipeline.load.documents import is_yaml
from launchspec.pipeline.resolve.launch.evaluate import choose
from launchspec.pipeline.resolve.launch.model import Launch, Target
from launchspec.pipeline.resolve.launch.target_options import Omissions, mapped_flags
from launchspec.upgrade.review import has_own_catalog, review

Launches = Mapping[str, Launch]
_Meaning = dict[renames.Path, str]
_NOT_PLAIN = "it comes from a file, from JSON text or from a value that cannot be edited"


class Rename(NamedTuple):
    """One rename or change of release, made or left to the user."""

    old: str
    new: str
    # Why it is left to the user. Empty where it is made.
    withheld: str = ""


class _EditedFolder(Folder):
    """The specs, with some files' content replaced."""

    def __init__(self, root: str | Path, changed: Mapping[str, bytes]) -> None:
        super().__init__(root)
        self.changed = changed

    def read(self, path: str) -> SourceFile:
        saved = super().read(path)
        return decode(saved.name, self.changed[path]) if path in self.changed else saved


class Upgrade:
    """The move of a specs folder to another release. `plan` works out its edits and writes nothing."""

    def __init__(self, specs: str, target: Catalog, allow_commands: bool) -> None:
        self._specs = specs
        self._target = target
        self._allow_commands = allow_commands
        # New content by path from the specs folder.
        self.changed: dict[str, bytes] = {}
        self.before = self.after = self._resolve({})
        self.renames: list[Rename] = []

    def plan(self) -> None:
        names = (name for change in review(self.before.values(), self._target) for name in change.missing)
        for old in sorted(set(names)):
            replacement = replacement_in(self._target, old)
            if replacement and replacement.new and replacement.safe:
                try:
                    self._rename(old, replacement.new, replacement)
                    self.renames.append(Rename(old, replacement.new))
                except NotEditable as error:
                    self.renames.append(Rename(old, replacement.new, str(error)))
        self._set_release()
        self._move_images()

    def _resolve(self, changed: Mapping[str, bytes]) -> Launches:
        return resolve_project(
            _EditedFolder(self._specs, changed), self._allow_commands, check_vllm=False
        ).launches

    def _try_edit(self, edit: Callable[[str], str]) -> tuple[dict[str, bytes], Launches]:
        changed = dict(self.changed)
        for path in filter(is_yaml, Folder(self._specs).files()):
            content = changed.get(path) or Path(self._specs, path).read_bytes()
            if (edited := to_bytes(edit(to_text(content)), like=content)) != content:
                changed[path] = edited
        try:
            return changed, self._resolve(changed)
        except SpecError as error:
            raise NotEditable(f"it would cause an error: {error.problems[0].message}") from None

    def _rename(self, old: str, new: str, replacement: Replacement) -> None:
        changed, launches = self._try_edit(lambda text: renames.rename(text, old, new, replacement.opposite))
        source, goal = renames.path_of(old), renames.path_of(new)
        for name, launch in self.after.items():
            for was, now in zip(_meanings(launch), _meanings(launches[name]), strict=True):
                moved = {path: was.pop(path) for path in list(was) if path[: len(source)] == source}
                if moved:
                    _check_movable(launch, was, source, goal)
                    _check_targets(launch, launches[name], source, goal, replacement.opposite)
                for path, text in moved.items():
                    was[goal + path[len(source) :]] = (
                        renames.OPPOSITE.get(text, "") if replacement.opposite else text
                    )
                if was != now:
                    raise NotEditable(_NOT_PLAIN)
        for change in review(launches.values(), self._target):
            if old in change.missing:
                raise NotEditable(_NOT_PLAIN)
            if new in change.refused:
                raise NotEditable(f"{new} does not take its value")
        self.changed, self.after = changed, launches

    def _set_release(self) -> None:
        release = self._target.release
        try:
            changed, launches = self._try_edit(lambda text: renames.set_release(text, release))
            for name, launch in launches.items():
                old = self.after[name].vllm
                wanted = old.release if old and has_own_catalog(self.after[name]) else release
                if launch.vllm and launch.vllm.release != wanted:
                    raise NotEditable(f"{name} would be left on {launch.vllm.release}")
        except NotEditable as error:
            self.renames.append(Rename("vllm", release, str(error)))
        else:
            self.changed, self.after = changed, launches

    def _move_images(self) -> None:
        release, before = self._target.release, self.after
        withheld = "a digest pins it, or its tag is not written with its name"
        if not _images_behind(before, release):
            return
        try:
            changed, launches = self._try_edit(lambda text: renames._set_image_tags(text, release))
            for name, launch in before.items():
                if has_own_catalog(launch) and _images(launch) != _images(launches[name]):
                    raise NotEditable(f"{name} has it too, and stays on its own catalog")
                if (vllm := launch.vllm) and not has_own_catalog(launch) and vllm.release != release:
                    raise NotEditable(f"{name} is left on {vllm.release}")
            self.changed, self.after = changed, launches
        except NotEditable as error:
            withheld = str(error)
        left = _images_behind(self.after, release)
        for old in sorted(_images_behind(before, release)):
            new = with_release(old.partition("@")[0], release)
            self.renames.append(Rename(old, new if new != old else f"v{release}", withheld * (old in left)))


def _images(launch: Launch) -> dict[str, str]:
    """The release of each official image that the launch can have."""
    setting = launch.container.get("image")
    return {image.text: release for image, release in images_of(setting)} if setting else {}


def _images_behind(launches: Launches, release: str) -> set[str]:
    stock = (launch for launch in launches.values() if not has_own_catalog(launch))
    return {image for launch in stock for image, tagged in _images(launch).items() if tagged != release}


def _check_targets(
    was: Launch, now: Launch, source: renames.Path, goal: renames.Path, opposite: bool
) -> None:
    """Refuse a rename after which a target would omit the setting, or hand it on, otherwise than before."""

    def treatment(target: Target, path: renames.Path) -> tuple[bool, list[str]]:
        mapped = [name for name, flag in mapped_flags(target).items() if ("serve", flag) == path[:2]]
        return Omissions(target).has(*path[:2]), mapped

    for old, new in zip(was.targets, now.targets, strict=True):
        omitted, mapped = treatment(old, source)
        if (omitted, mapped) != treatment(new, goal):
            raise NotEditable(f"omit or map of the {old.name} target would treat the new name otherwise")
        if mapped and opposite:
            raise NotEditable(f"the {old.name} target maps it to {mapped[0]}, whose sense would turn")


def _check_movable(launch: Launch, others: _Meaning, source: renames.Path, goal: renames.Path) -> None:
    if has_own_catalog(launch):
        raise NotEditable(f"{launch.stem} sets it too, and stays on its own catalog")
    if any(path[: len(goal)] == goal for path in others):
        raise NotEditable(f"{launch.stem} sets both")
    omitted = any("serve" in target.options.get("omit", ()) for target in launch.targets)
    if source[0] != goal[0] and (omitted or not launch.serve):
        raise NotEditable(f"the launcher of {launch.stem} may not pass serve arguments on")


def _meanings(launch: Launch) -> Iterator[_Meaning]:
    """Every value by its path: with the default switches, and with each switch changed in turn."""
    defaults = {name: switch.default for name, switch in launch.switches.items()}
    states = [defaults]
    for name, switch in launch.switches.items():
        states += (defaults | {name: text} for text in ("", *(switch.guard.choices or ["on"])))
    for state in states:
        meaning: _Meaning = {}
        for section in "vars", "env", "serve", "container":
            for key, setting in getattr(launch, section).items():
                if (case := choose(setting, state)) and case.value:
                    meaning.update(_leaves((section, key), case.value.data))
        yield meaning


def _leaves(path: renames.Path, data: Any) -> Iterator[tuple[renames.Path, str]]:
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _leaves((*path, key), item)
    else:
        yield path, "".join(map(str, to_parts(data)))
