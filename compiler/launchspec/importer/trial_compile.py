"""New specs compiled in memory, beside the project's own defaults, before anything is written."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from launchspec.base.problems import Position, Problem, Report, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import Folder
from launchspec.edit.yaml_writer import document
from launchspec.importer.draft import Draft
from launchspec.importer.formats.env_file import TARGETS, possible_dialects, read_variable_file
from launchspec.importer.inputs import read_yaml
from launchspec.importer.manifest_proof import prove_manifest
from launchspec.importer.proof import prove, prove_output
from launchspec.importer.spec_file import Spec, write_spec
from launchspec.pipeline.compile import compile_project
from launchspec.pipeline.load.documents import Document, has_specs, load_documents
from launchspec.pipeline.resolve.lock.entries import FOLDER


class Existing:
    """What the specs folder holds already."""

    def __init__(self, folder: str) -> None:
        self.folder = Folder(folder)
        self.documents: list[Document] = []
        if has_specs(self.folder):
            report = Report()
            self.documents = load_documents(self.folder, report)
            report.raise_if_errors()
        self.project = next((one for one in self.documents if one.kind == "project"), None)

    def texts_for(self, specs: Sequence[Spec]) -> dict[str, str]:
        """By path, the project document and the layers that the specs use, with the rest blanked out."""
        layers = {(one.kind, one.name): one for one in self.documents}
        wanted = [("base", spec.base) for spec in specs]
        wanted += [("overlay", name) for spec in specs for name in spec.overlays]
        used = [self.project] if self.project else []
        for key in wanted:
            if layer := layers.pop(key, None):
                used.append(layer)
                wanted.append(("base", str(layer.data.get("base"))))
        return {one.path: _only([other for other in used if other.path == one.path]) for one in used}


def _only(documents: Sequence[Document]) -> str:
    """The text of these documents of one file, each at its own lines."""
    lines = documents[0].data.file.lines
    breaks = [number for number, line in enumerate(lines) if line.startswith("---")]
    kept: list[str] = []
    for first in sorted(one.data.at.line - 1 for one in documents):
        end = next((number for number in breaks if number > first), len(lines))
        kept += [*[""] * (first - len(kept)), *lines[first : end + 1]]
    return "\n".join(kept).removesuffix("\n---") + "\n"


class _Trial:
    """A source that holds the new specs and the project document."""

    def __init__(self, existing: Existing, texts: dict[str, str]) -> None:
        self.name = existing.folder.name
        self._folder = existing.folder
        self.specs = {path: SourceFile(os.path.join(self.name, path), text) for path, text in texts.items()}

    def files(self, under: str = "") -> list[str]:
        # The proof is against the inputs, which have no lock.
        return [] if under == FOLDER else self._folder.files(under) if under else sorted(self.specs)

    def read(self, path: str) -> SourceFile:
        return self.specs.get(path) or self._folder.read(path)

    def folder_of(self, path: str) -> Path:
        return self._folder.folder_of(path)


def try_out(
    specs: Sequence[Spec], drafts: Sequence[Draft], existing: Existing, allow_commands: bool
) -> list[Problem]:
    """The compiler's warnings, once each spec is shown to mean its draft. Problems point at the inputs."""
    written = {f"{spec.name}.yaml": write_spec(spec) for spec in specs}
    texts = {path: text for path, (text, _) in written.items()}
    # An overlay is proven through a launch that has nothing else.
    for name in [draft.name for draft in drafts if draft.is_overlay]:
        launch_of_it = {"kind": "launch", "name": name, "overlays": [name], "targets": [], "vllm": None}
        texts[f"{name}.yaml"] += f"---\n{document(launch_of_it)}"
    source = _Trial(existing, texts | existing.texts_for(specs))
    origins = {source.specs[path]: positions for path, (_, positions) in written.items()}

    def at_inputs(problem: Problem) -> Problem:
        def origin(at: Position) -> Position:
            return origins[at.file][min(at.line, len(origins[at.file])) - 1] if at.file in origins else at

        return problem._replace(positions=tuple(dict.fromkeys(map(origin, problem.positions))), launches=())

    try:
        project, outputs = compile_project(source, allow_commands)
    except SpecError as error:
        raise SpecError(map(at_inputs, error.problems)) from None
    for draft in drafts:
        if (launch := project.launches.get(draft.name)) is None:
            raise Rule.CANNOT_IMPORT.error(f"the specs would have no launch {draft.name}", draft.at)
        prove(draft, launch)
        for output in outputs:
            if draft.objects and os.path.basename(output.path) == f"{launch.stem}.{draft.target}.yaml":
                prove_manifest(draft, output.content.decode())
            elif (
                os.path.basename(output.path).startswith(f"{launch.stem}.")
                and output.origin == launch.at
                and (reread := _reread(draft, output.path, output.content.decode()))
            ):
                reread.resolve_bare_names()
                prove_output(draft, launch, reread)
    return list(map(at_inputs, project.warnings))


def _reread(draft: Draft, path: str, text: str) -> Draft | None:
    file = SourceFile(path, text)
    if draft.target in ("serve", "compose"):
        return read_yaml(file, draft.name)[0]
    dialect = next((dialect for dialect, target in TARGETS.items() if target == draft.target), "bash")
    return (
        None
        if dialect == "bash"
        else read_variable_file(file, draft.name, possible_dialects(file, dialect), dialect)
    )
