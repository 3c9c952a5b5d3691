"""From input files to the texts of proven specs."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from launchspec.base.problems import Position, Problem, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.importer.comments import add_comments
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import warn_of_unread_arguments
from launchspec.importer.formats.env_file import read_sourced
from launchspec.importer.inputs import read_inputs
from launchspec.importer.packed_variables import unpack_arguments, unpack_environment
from launchspec.importer.required_variables import keep_refusals
from launchspec.importer.secrets import SecretFilter
from launchspec.importer.sharing.bases import known_layers
from launchspec.importer.sharing.factoring import factor
from launchspec.importer.sharing.matrices import find_matrices
from launchspec.importer.sharing.names import Names
from launchspec.importer.spec_file import Line, Spec, write_spec
from launchspec.importer.switches import with_nested_defaults
from launchspec.importer.to_spec import lower
from launchspec.importer.trial_compile import Existing, try_out
from launchspec.pipeline.render.targets.registry import abilities_of
from launchspec.pipeline.validate.names import check_name
from launchspec.shell.scope import known_text

MAX_SETTINGS = 1000
_SUFFIXES = "env|ya?ml|sh|bash|txt|json|list|example|service|sbatch|slurm"


class NewSpec(NamedTuple):
    """The text of a spec to write, and what it was made from."""

    kind: str
    name: str
    text: str
    source: str = ""  # a base has none, and a matrix has several
    read_as: str = ""
    target: str = ""
    base: str = ""


@dataclass
class Plan:
    """What an import would write, refuse and warn of."""

    specs: list[NewSpec] = field(default_factory=list)
    refused: dict[str, list[Problem]] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)


def name_for(path: str) -> str:
    """The file's name without its suffixes or, where that says nothing, its folder's."""
    folder, base = os.path.split(os.path.abspath(path))
    stem = re.sub(r"(?i)(\.(compose|docker|serve|kubernetes|lws))?(\.(" + _SUFFIXES + "))+$", "", base)
    stem = re.sub(r"(?i)^(\.?env|(docker-)?compose|kernel_choices)([.-]|$)", "", stem)
    return _safe(stem or os.path.basename(folder))


def names_for(paths: Sequence[str]) -> dict[str, str]:
    """A name for each file. Like names are told apart by their folder or, failing that, their suffix."""
    names = {path: name_for(path) for path in paths}
    alike: dict[str, list[str]] = {}
    for path, name in names.items():
        alike.setdefault(name.lower(), []).append(path)
    for group in alike.values():
        folders = [os.path.basename(os.path.dirname(os.path.abspath(path))) for path in group]
        for path, folder in zip(group, folders, strict=True) if len(group) > 1 else ():
            folders_differ = len(set(folders)) == len(group)
            names[path] = _safe(
                f"{folder}-{names[path]}" if folders_differ else f"{names[path]}-{path.rpartition('.')[2]}"
            )
    return names


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._+-]+", "-", text).strip(".+-")[:120] or "imported"


class Planner:
    """Builds the plan for one specs folder, and writes nothing."""

    def __init__(self, folder: str, allow_commands: bool = False) -> None:
        self.plan = Plan()
        self._existing = Existing(folder)
        self._allow_commands = allow_commands
        self._secrets = SecretFilter()
        self._claimed: dict[str, str] = {}

    def refuse(self, source: str, error: SpecError) -> None:
        self.plan.refused.setdefault(source, []).extend(self._secrets.hide_in(error.problems))

    def claim(self, name: str, kind: str, source: str) -> None:
        at = Position(SourceFile(source, ""))
        check_name(kind, name, at)
        hint = "import it alone with another --name"
        if name.lower() in self._claimed:
            raise Rule.DUPLICATE_NAME.error(
                f'{self._claimed[name.lower()]} and {source} would both be named "{name}"', hint=hint
            )
        path = os.path.join(self._existing.folder.name, f"{name}.yaml")
        if os.path.lexists(path):
            raise Rule.FILE_IN_THE_WAY.error(
                f"{path} is there already, and import never overwrites", hint=f"remove it, or {hint}"
            )
        for document in self._existing.documents:
            if document.kind == kind and document.name.lower() == name.lower():
                raise Rule.DUPLICATE_NAME.error(
                    f'there is a {kind} named "{document.name}" already', document.at, hint=hint
                )
        self._claimed[name.lower()] = source

    def add_launches(self, files: Sequence[tuple[SourceFile, str]], dialect: str | None) -> None:
        accepted: list[tuple[Draft, Spec]] = []
        for (file, _), drafts in zip(files, read_inputs(files, dialect), strict=True):
            try:
                if isinstance(drafts, SpecError):
                    raise drafts
                drafts = list(drafts)
                shaped = [self._shape_or_fall_back(drafts, index) for index in range(len(drafts))]
                for spec, _ in shaped:
                    self.claim(spec.name, spec.kind, file.name)
            except SpecError as error:
                self.refuse(file.name, error)
                continue
            for draft, (spec, warnings) in zip(drafts, shaped, strict=True):
                accepted.append((draft, spec))
                self.plan.warnings += self._secrets.hide_in(warnings)
        layers, launches = self._shared(accepted) if accepted else ([], {})
        for layer in layers:
            self.plan.specs.append(NewSpec(layer.kind, layer.name, write_spec(layer)[0], base=layer.base))
        drafts_of: dict[str, list[Draft]] = {}
        for draft, _ in accepted:
            drafts_of.setdefault(launches[draft.name].name, []).append(draft)
        for first, *others in drafts_of.values():
            spec, sources = launches[first.name], ", ".join(one.at.file.name for one in (first, *others))
            described = sources, first.kind, "" if first.is_overlay else first.target, spec.base
            self.plan.specs.append(NewSpec(spec.kind, spec.name, write_spec(spec)[0], *described))

    def _shared(self, accepted: Sequence[tuple[Draft, Spec]]) -> tuple[list[Spec], dict[str, Spec]]:
        """New bases and overlays, and the spec of each launch, with as much shared as can be proven."""
        drafts, claimed = [draft for draft, _ in accepted], dict(self._claimed)
        known, sourced = list(known_layers(self._existing.documents)), self._sourced_specs(drafts)
        for matrices, reused in (True, known), (False, known), (False, []):
            self._claimed = dict(claimed)
            # Sharing changes a spec's lines and overlays.
            launches = {spec.name: dataclasses.replace(spec, overlays=[]) for _, spec in accepted}
            plain = [spec for spec in launches.values() if spec.kind == "launch" and spec.name not in sourced]
            for matrix, group in find_matrices(plain if matrices else (), Names(self._free_name)):
                launches |= {spec.name: matrix for spec in group}
            specs = list({spec.name: spec for spec in launches.values()}.values())
            layers = factor(specs, self._free_name, reused, sourced)
            with contextlib.suppress(SpecError):
                if any(spec.base or spec.overlays or spec.matrix for spec in specs):
                    try_out([*layers, *specs], drafts, self._existing, self._allow_commands)
                return layers, launches
        return [], {spec.name: spec for _, spec in accepted}

    def _sourced_specs(self, drafts: Sequence[Draft]) -> dict[str, list[Spec]]:
        """By launch, a spec of each file that it sources, as that file reads by itself."""
        specs: dict[tuple[str, str], Spec | None] = {}
        found: dict[str, list[Spec]] = {}
        for draft in drafts:
            for file in draft.sourced:
                key = os.path.abspath(file.name), draft.target
                if key not in specs:
                    specs[key] = None
                    with contextlib.suppress(SpecError):
                        specs[key] = self._shape(read_sourced(file, name_for(file.name), draft))[0]
                found.setdefault(draft.name, []).extend(filter(None, [specs[key]]))
        return found

    def _shape_or_fall_back(self, drafts: list[Draft], index: int) -> tuple[Spec, list[Problem]]:
        """The shape of one of the drafts, whose fallback takes its place where it has none."""
        try:
            return self._shape(drafts[index])
        except SpecError as error:
            if (fallback := drafts[index].fallback) is None:
                raise
            drafts[index] = fallback
            warn_of_unread_arguments(fallback, error)
            return self._shape(fallback)

    def _shape(self, draft: Draft) -> tuple[Spec, list[Problem]]:
        """The most structured spec that still gives back exactly what the draft says."""
        check_name("launch", draft.name, draft.at)
        if len(draft.items) + len(draft.words) > MAX_SETTINGS:
            raise Rule.PAST_LIMIT.error(
                f"a launch may have {MAX_SETTINGS:,} variables and arguments to import", draft.at
            )
        self._secrets.apply(draft)
        draft.resolve_bare_names()
        keep_refusals(draft)
        reads_variables = any(known_text(word.text) is None for word in draft.words)
        if reads_variables and abilities_of(draft.target).variables == "none":
            draft.target = "script"
            draft.warn(
                "a --config file cannot read variables, so this launch is generated as a script", draft.at
            )
        # Where the target has switches, they are tried first.
        ways = list(filter(None, (draft, with_nested_defaults(draft))))
        failures = []
        for way in ways if abilities_of(draft.target).switches else ways[-1:]:
            packed = unpack_environment(way)
            for shape in filter(
                None, (packed and unpack_arguments(packed), packed, unpack_arguments(way), way)
            ):
                try:
                    return self._prove(shape, way)
                except SpecError as error:
                    failures += [error] if shape is way else []
        raise failures[0]

    def _prove(self, shape: Draft, draft: Draft) -> tuple[Spec, list[Problem]]:
        spec, went_to = lower(shape)
        add_comments(spec, shape, went_to, self._secrets.hide)
        spec.header.insert(
            0, f"# Imported from {' '.join(os.path.basename(draft.at.file.name).split())}: {draft.kind}."
        )
        if (
            self._existing.project
            and not draft.is_overlay
            and (draft.options or spec.lines["targets", draft.target].data)
        ):
            # Targets with options add to the project's, where a list would replace them.
            others = [
                name for name in self._existing.project.data.get("targets") or () if name != draft.target
            ]
            spec.lines |= {("targets", name): Line(None, draft.at) for name in others}
        return spec, [*shape.warnings, *self._try_out(spec, draft)]

    def _try_out(self, spec: Spec, draft: Draft) -> list[Problem]:
        """The spec's warnings. One that fails vLLM's checks turns them off: it may be for another release."""
        project = self._existing.project
        try:
            return try_out([spec], [draft], self._existing, self._allow_commands)
        except SpecError as error:
            if project is None or "vllm" not in project.data:
                raise
            faults = [problem._replace(severity="warning") for problem in error.problems]
        spec.unchecked = True
        message = f"{spec.name} fails the checks for the project's vLLM, so its spec turns them off"
        note = Rule.IMPORT_NOTE.problem(
            message, hint="fix it or name its own release, in place of vllm: null"
        )
        return [*faults, note, *try_out([spec], [draft], self._existing, self._allow_commands)]

    def _free_name(self, wanted: str) -> str:
        taken = {document.name.lower() for document in self._existing.documents}
        for number in itertools.count(1):
            name = f"{wanted}-{number}" if number > 1 else wanted
            with contextlib.suppress(SpecError):
                if name.lower() not in taken:
                    self.claim(name, "base", "")
                    break
        return name
