"""Work out whether two names are launches, git revisions or bundles, then load and compare them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal

from launchspec.base.git import git_answer
from launchspec.base.problems import SpecError, did_you_mean, suggest
from launchspec.base.rules import Rule
from launchspec.base.source import Folder, Source
from launchspec.bundle.contents import LAUNCHES, is_cached
from launchspec.bundle.integrity import check_bundle
from launchspec.bundle.launch_records import text_digest
from launchspec.bundle.oci_layout import split_layout
from launchspec.bundle.read import bundle_root
from launchspec.diff import snapshot
from launchspec.diff.comparison import compare_snapshots, compare_two_launches
from launchspec.diff.report import Diff, Side
from launchspec.diff.snapshot import Snapshot, Specs
from launchspec.pipeline.compile import compile_project
from launchspec.pipeline.load.documents import has_specs
from launchspec.pipeline.load.git_revision import GitRevision
from launchspec.pipeline.load.recording_source import RecordingSource
from launchspec.pipeline.load.some_launches import only_changed_launches, only_launches
from launchspec.pipeline.resolve.launch.model import Launch

Kind = Literal["launches", "revisions", "bundles"]

_COMMAND_NOTE = (
    "a revision's `$command` values were run now, in the working tree, so they give today's output and not "
    "that revision's. A change in what a command prints does not show here."
)


def diff_of(
    old: str,
    new: str | None,
    specs: str,
    *,
    of: Kind | None = None,
    allow_commands: bool = False,
    needs_all: bool = False,
) -> Diff:
    """Compare `old` with `new`, which for a revision defaults to the working tree.

    `of` says what kind the two are, if their names are ambiguous. With `needs_all`, the result has the specs
    of every launch, and not only the differences.
    """
    operands = _Operands([old] if new is None else [old, new], specs, allow_commands, needs_all)
    of = of or operands.kind()
    if new is None and of != "revisions":
        raise Rule.USAGE.error(f"name two {of}", hint="only a git revision is compared with the working tree")
    compare = {"launches": operands.launches, "revisions": operands.revisions, "bundles": operands.bundles}
    return compare[of]()._replace(specs=operands.sides)


class _Operands:
    """The one or two names to compare, with a method for each kind of comparison."""

    def __init__(self, names: list[str], specs: str, allow_commands: bool, needs_all: bool) -> None:
        self._names = names
        self._specs = specs
        self._git_folder = specs if os.path.isdir(specs) else "."
        self._allow_commands = allow_commands
        self._may_skip_launches = not (allow_commands or needs_all)
        self._launches: dict[Source, Mapping[str, Launch]] = {}
        self._folder = Folder(specs)
        self.sides: list[Specs] = []

    def kind(self) -> Kind:
        bundles = [name for name in self._names if _is_bundle(name)]
        if bundles == self._names:
            return "bundles"
        if len(self._names) == 1 and ".." in self._names[0]:
            return "revisions"
        revisions = [name for name in self._names if self._is_revision(name)]
        if revisions != self._names:
            return self._launches_or_refuse(bundles, revisions)
        # No launch's name has a sign such as the ~ of HEAD~1.
        if len(self._names) == 2 and not re.search(r"[~^/]", "".join(self._names)) and self._are_launches():
            raise Rule.USAGE.error(
                f"{' and '.join(self._names)} are both launches and git revisions",
                hint="pass --as launches or --as revisions",
            )
        return "revisions"

    def launches(self) -> Diff:
        known = self._working_tree.records["launch"]
        for name in self._names:
            if name not in known:
                raise Rule.UNKNOWN_NAME.error(f'unknown launch "{name}"', hint=suggest(name, known))
        old, new = self._names
        self.sides = [self._side(self._folder)] * 2
        return Diff("launches", Side(old), Side(new), compare_two_launches(self._working_tree, old, new))

    def revisions(self) -> Diff:
        revisions = self._range()
        if self._may_skip_launches:
            with suppress(SpecError):
                if found := self._changed_launches(revisions):
                    return found
        sides: list[tuple[Side, Snapshot]] = []
        notes: dict[str, None] = {}
        for name, revision in revisions:
            source = RecordingSource(revision)
            side = Side(name, f"commit {revision.commit[:12]}")
            if has_specs(source):
                sides.append((side, self._compile(revision, source)))
            else:
                sides.append((side, snapshot.EMPTY))
                notes[f"the {'new' if sides[1:] else 'old'} revision has no specs in that folder."] = None
            self.sides.append(self._side(revision))
            if source.ran_commands:
                notes[_COMMAND_NOTE] = None
        if len(sides) == 1:
            sides.append((Side("working tree"), self._working_tree))
            self.sides.append(self._side(self._folder))
        (old, before), (new, after) = sides
        if before is after:
            raise Rule.NO_SPECS.error(
                f"neither revision has specs in {self._specs}", hint="name their folder with --specs"
            )
        return Diff("revisions", old, new, compare_snapshots(before, after), list(notes))

    def _changed_launches(self, revisions: list[tuple[str, GitRevision]]) -> Diff | None:
        """Compare only the launches whose own files changed. Return None if more than those may differ."""
        labels = [Side(name, f"commit {revision.commit[:12]}") for name, revision in revisions]
        whole: list[Source] = [*(revision for _, revision in revisions), self._folder]
        old, new = map(RecordingSource, only_changed_launches(*whole[:2]))
        if old.wrapped is whole[0]:
            return None
        before, after = self._compile(old, old), self._compile(new, new)
        read = [
            {path: text for path, text in one.texts.items() if path.startswith(".") or "/." in path}
            for one in (old, new)
        ]
        if read[0] != read[1]:  # a file outside the folder's listing, which a base may give every launch
            return None
        labels.append(Side("working tree"))
        return Diff("revisions", labels[0], labels[1], compare_snapshots(before, after))

    def bundles(self) -> Diff:
        (old, before), (new, after) = map(_open_bundle, self._names)
        return Diff("bundles", old, new, compare_snapshots(before, after))

    @cached_property
    def _working_tree(self) -> Snapshot:
        if self._may_skip_launches and len(self._names) == 2:
            # Two names are compared with the working tree only if they are launches.
            with suppress(SpecError):
                some = self._compile(self._folder, RecordingSource(only_launches(self._folder, self._names)))
                if all(name in some.records["launch"] for name in self._names) or self._are_revisions:
                    return some
        return self._compile(self._folder, RecordingSource(self._folder))

    @cached_property
    def _are_revisions(self) -> bool:
        return all(map(self._is_revision, self._names))

    def _side(self, source: Source) -> Specs:
        return Specs(source, self._launches.get(source, {}))

    def _compile(self, origin: Source, source: RecordingSource) -> Snapshot:
        project, outputs = compile_project(source, self._allow_commands)
        self._launches[origin] = project.launches
        return snapshot.of_project(project, outputs, source.templates())

    def _range(self) -> list[tuple[str, GitRevision]]:
        """Return the named revisions. As in git, A..B is A and B, and A...B starts at their merge base."""
        dots = "..." if "..." in self._names[0] else ".."
        is_range = len(self._names) == 1 and dots in self._names[0]
        names = [name or "HEAD" for name in self._names[0].split(dots, 1)] if is_range else self._names
        first = GitRevision(self._specs, names[0])
        revisions = [
            (names[0], first),
            *((name, GitRevision(self._specs, name, first)) for name in names[1:]),
        ]
        if is_range and dots == "...":
            base = git_answer(self._git_folder, "merge-base", *(revision.commit for _, revision in revisions))
            if not base:
                raise Rule.GIT_FAILED.error(
                    f"{' and '.join(names)} share no commit", hint="in a shallow clone, fetch more history"
                )
            revisions[0] = f"merge base of {names[0]}", GitRevision(self._specs, base[:12])
        return revisions

    def _is_revision(self, name: str) -> bool:
        commit = f"{name}^{{commit}}"
        return bool(git_answer(self._git_folder, "rev-parse", "--verify", "--end-of-options", commit))

    def _git_hint(self) -> str:
        if self._is_revision("HEAD"):
            return "in a shallow clone, a revision may need fetching first"
        return f"{self._specs} is in no git repository with a commit"

    def _are_launches(self) -> bool:
        """Check that all names are launches. Broken specs give False, so that revisions still compare."""
        try:
            return all(name in self._working_tree.records["launch"] for name in self._names)
        except SpecError:
            return False

    def _launches_or_refuse(self, bundles: list[str], revisions: list[str]) -> Kind:
        launches: Collection[str] = () if bundles else self._working_tree.records["launch"]
        if all(name in launches for name in self._names):
            return "launches"
        kinds = {"a bundle": bundles, "a launch": launches, "a git revision": revisions}
        found = [next((kind for kind, known in kinds.items() if name in known), None) for name in self._names]
        if None in found:
            name = self._names[found.index(None)]
            hint = suggest(name, launches) if "a launch" in found else did_you_mean(name, launches)
            if nodes := [node for node in launches if node.rpartition(".")[0] == name]:
                hint = f"name one of its nodes: {', '.join(nodes)}"
            elif os.path.exists(name):
                hint = "it is a path: name a launch, or give --specs the folder that holds it"
            raise Rule.UNKNOWN_NAME.error(
                f'"{name}" is not a {"bundle" if bundles else "launch, git revision or bundle"}',
                hint="a bundle is compared only with another bundle" if bundles else hint or self._git_hint(),
            )
        raise Rule.USAGE.error(
            f"{self._names[0]} is {found[0]}, and {self._names[1]} is {found[1]}", hint="name two of one kind"
        )


def _is_bundle(name: str) -> bool:
    if split_layout(name):
        return True
    if os.path.isdir(name):
        return bundle_root(name) is not None
    if name.lower().endswith((".tar.gz", ".tgz")):
        return True
    if not os.path.isfile(name):
        return False
    with open(name, "rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def _open_bundle(path: str) -> tuple[Side, Snapshot]:
    files, manifest, findings, _ = check_bundle(path)
    if findings or not manifest:
        raise Rule.BAD_BUNDLE.error(
            f"{path} was changed after it was packed ({findings[0]})",
            hint="launchspec verify lists every problem",
        )
    contents = {name: files[name].content for name in manifest.files if not is_cached(name)}
    found = snapshot.of_bundle(path, contents.get(LAUNCHES, b""), contents, manifest.launchspec)
    if cached := [f"{name} {files[name].digest}" for name in sorted(filter(is_cached, manifest.files))]:
        found.records["cache"] = {"start": {"files": len(cached), **text_digest("".join(cached).encode())}}
    return Side(manifest.title, manifest.origin), found
