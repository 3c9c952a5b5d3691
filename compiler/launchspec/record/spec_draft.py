"""The specs with a recording in them, held in memory until it has been checked."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

from launchspec.base.encoding import to_bytes, to_text
from launchspec.base.files import locked, replace_file
from launchspec.base.problems import Report, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.source import Folder, decode
from launchspec.edit.kernel_spec import write_spec
from launchspec.edit.kernel_update import update_spec
from launchspec.edit.splice import NotEditable, SpecText, encode_like
from launchspec.pipeline.load.documents import load_documents
from launchspec.pipeline.resolve.kinds.kernel_model import KernelChoice
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.record.kernels import _destination
from launchspec.record.warmup import _open_spec


class Draft(Folder):
    """A source of specs in which the launch names its recording. The recording has the launch's name."""

    def __init__(self, specs: str, launch: Launch, start_cache: bool) -> None:
        super().__init__(specs)
        self._launch, self._start_cache = launch, start_cache
        self._pins = _destination(specs, launch.name, launch.name)[1]
        self.table = _open_spec(specs, launch.name, replace=True)[0]
        paths = self._pins, self.table.path, self.root / launch.spec
        self._saved = {path: _content(path) for path in paths}
        self.changed: dict[Path, bytes] = {}

    def files(self, under: str = "") -> list[str]:
        new = (path.relative_to(self.root).as_posix() for path in self.changed)
        return sorted({*super().files(under), *(path for path in new if path.startswith(under))})

    def read(self, path: str) -> SourceFile:
        full = Path(os.path.normpath(self.root / path))
        content = next(
            (text for known, text in self.changed.items() if Path(os.path.normpath(known)) == full), None
        )
        return super().read(path) if content is None else decode(str(full), content)

    def put(self, choice: KernelChoice | None, table: str) -> None:
        """Takes these kernel choices and this text of the warmup spec, in place of any before."""
        self.changed = {self.table.path: encode_like(self._saved[self.table.path] or b"", table)}
        if choice:
            self.changed[self._pins] = self._with_choice(choice)
        self._name_in_launch(choice)

    def _with_choice(self, choice: KernelChoice) -> bytes:
        name, saved = self._launch.name, self._saved[self._pins]
        if saved is None:
            return write_spec(
                name, [choice], ["Written by `launchspec record`, which keeps your comments."]
            ).encode()
        return to_bytes(
            update_spec(decode(str(self._pins), saved), name, choice, True, saved=to_text(saved)), like=saved
        )

    def _name_in_launch(self, choice: KernelChoice | None) -> None:
        launch, path = self._launch, self.root / self._launch.spec
        place = ("recordings", launch.name) if launch.axes else ()
        # Read anew, since the kernel set may be in the same file.
        report = Report()
        documents = [
            one for one in load_documents(self, report) if (one.kind, one.path) == ("launch", launch.spec)
        ]
        report.raise_if_errors()
        before = [
            one.at.line
            for one in load_documents(Folder(self.root), report)
            if (one.kind, one.path) == ("launch", launch.spec)
        ]
        data = documents[before.index(launch.at.line)].data
        own: Any = data
        for step in place:
            own = own.get(step, {})
        values = self._sections(own, choice)
        depth = (
            len(place)
            if not place or launch.name in data.get("recordings", ())
            else int("recordings" in data)
        )
        for step in reversed(place[depth:]):
            values = {step: values}
        content = self.changed.get(path) or self._saved[path] or b""
        text = SpecText(to_text(content), data.at.line)
        try:
            for key, value in values.items():
                text.put((*place[:depth], key), value)
        except (LookupError, NotEditable):
            hint = "write out the aliases and merges (* and <<) in its kernels, warmup and cache"
            raise Rule.CANNOT_EDIT.error(
                "cannot name the recording in this launch", launch.at, hint=hint
            ) from None
        self.changed[path] = to_bytes(text.text, like=content)

    def _sections(self, own: Any, choice: KernelChoice | None) -> dict[str, Any]:
        """What the launch's own layer must say, given what it says now."""
        launch, name = self._launch, self._launch.name
        values: dict[str, Any] = {}
        if choice and (launch.kernels and launch.kernels.folder) != choice.folder:
            values["kernels"] = {"set": name, "model": name, "device": choice.device}
        if name not in launch.warmup:
            key = "warmup" if "warmup" in own or not launch.warmup else "warmup+"
            values[key] = [*(own.get(key) or ()), name]
        if self._start_cache and launch.cache and launch.cache.start != name:
            written = own.get("cache") or {}
            values["cache"] = ({"path": written} if isinstance(written, str) else dict(written)) | {
                "start": name
            }
        return values

    def save(self) -> list[Path]:
        """Writes all files or none, and returns those that differ."""
        changed = {path: content for path, content in self.changed.items() if content != self._saved[path]}
        with locked(self.root), contextlib.ExitStack() as undo:
            for path in changed:
                if _content(path) != self._saved[path]:
                    raise Rule.CANNOT_EDIT.error(f"{path} was changed during the recording")
            for path, content in changed.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                replace_file(path, content)
                saved = self._saved[path]
                undo.callback(path.unlink) if saved is None else undo.callback(replace_file, path, saved)
            undo.pop_all()
        return list(changed)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
