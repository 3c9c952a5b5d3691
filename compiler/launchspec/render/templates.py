"""Finding and running Jinja templates. Template files are trusted code."""

from __future__ import annotations

import os
import traceback
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template, TemplateSyntaxError

from launchspec._rules import Rule
from launchspec.diagnostics import Position, SourceFile, SpecError
from launchspec.load.source import Folder, Source
from launchspec.render._quoting import shell
from launchspec.render._quoting.comments import comment

BUILT_IN = Folder(os.path.join(os.path.dirname(os.path.dirname(__file__)), "templates"))
# From the specs folder. The first that has a template wins.
_USER_FOLDERS = ("templates", "../templates")


class Templates:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._files: dict[str, SourceFile] = {}
        self._compiled: dict[str, Template] = {}
        # The user's templates: name to path from the specs folder.
        self.own = {
            path.removeprefix(f"{folder}/"): path
            for folder in reversed(_USER_FOLDERS)
            for path in source.files(folder)
            if path.endswith(".j2")
        }
        self.environment = Environment(
            loader=FunctionLoader(self._load),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            optimized=False,
        )
        self.environment.globals = {
            name: self.environment.globals[name] for name in ("range", "dict", "namespace")
        }
        self.environment.filters.update(comment=comment, shell=shell.quote)

    def _load(self, name: str) -> tuple[str, str, None]:
        file = self._source.read(self.own[name]) if name in self.own else BUILT_IN.read(name)
        self._files[file.name] = file
        return file.text, file.name, None

    def render(self, name: str, values: dict[str, Any]) -> str:
        try:
            template = self._compiled.get(name)
            if template is None:
                template = self._compiled[name] = self.environment.get_template(name)
            # What `Template.render` does, less its copies of the values.
            context = template.new_context(values | self.environment.globals, shared=True)
            try:
                return "".join(template.root_render_func(context))
            except Exception:
                self.environment.handle_exception()
        except SpecError:
            raise
        except Exception as error:
            raise self._explain(name, error) from None

    def _explain(self, name: str, error: Exception) -> SpecError:
        frames = traceback.extract_tb(error.__traceback__)
        places = [
            Position(self._files[f.filename], f.lineno or 1) for f in frames if f.filename in self._files
        ]
        reason = error.message if isinstance(error, TemplateSyntaxError) else error
        return Rule.BAD_TARGET_TEMPLATE.error(f"the template {name} failed: {reason}", *places[-1:])
