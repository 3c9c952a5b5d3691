"""Read `model-config`: the config.json or folder of a launch's model, and of its draft model."""

from __future__ import annotations

import posixpath

from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.launch.model import ModelConfig
from launchspec.pipeline.resolve.layers.merge import MergedKey, Section


class _FolderConfig(SourceFile):
    """The config.json of a folder that a spec names."""

    def __init__(self, file: SourceFile, folder: str) -> None:
        super().__init__(file.name, file.text)
        self.folder = folder


def read_config(context: Context, document: Document, path: str, at: Position) -> SourceFile:
    """Read the file that a spec names or, if it names a folder, that folder's config.json."""
    folder = document.locate(path)
    inside = posixpath.normpath(posixpath.join(folder, "config.json"))
    if isinstance(known := context.files.get(inside), _FolderConfig):
        return known
    try:
        return context.read(document, path, at)
    except SpecError as as_file:
        try:
            file = context.read(document, posixpath.join(path, "config.json"), at)
        except SpecError as as_folder:
            raise (as_folder if _has_files(context, folder) else as_file) from None
    # Cached, so that two layers that name the same folder get the same object and do not conflict.
    context.files[inside] = _FolderConfig(file, folder)
    return context.files[inside]


def _has_files(context: Context, folder: str) -> bool:
    try:
        return bool(context.source.files(folder))
    except OSError:
        return False


def read(section: Section) -> ModelConfig | None:
    hint = "name the model's config.json, or its folder"
    if not section.has_required("path", Rule.BAD_MODEL_CONFIG, "model-config needs a path", hint):
        return None
    draft = _files(section.entries["draft"]) if "draft" in section.entries else None
    model = _files(section.entries["path"])
    return model._replace(kv_bytes_per_token=section.get("kv-bytes-per-token"), draft=draft)


def _files(entry: MergedKey) -> ModelConfig:
    folder = entry.data.folder if isinstance(entry.data, _FolderConfig) else None
    return ModelConfig(entry.data, folder, entry.at)
