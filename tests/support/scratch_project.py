"""A scratch folder in which launchspec's commands run, in this process."""

import contextlib
import io
import json
import textwrap
from typing import NamedTuple

from launchspec.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    """A scratch folder in which commands run."""

    def __init__(self, root):
        self.root = root

    def write(self, path, text):
        """Text is dedented; bytes are written as they are."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return file

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def run(self, *argv):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.chdir(self.root), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                code = main([str(word) for word in argv])
            except SystemExit as stop:
                code = stop.code
        return Result(code, out.getvalue(), err.getvalue())

    def generate(self, spec, *options):
        """Generate from one spec file, which must be valid."""
        self.write("specs/a.yaml", spec)
        result = self.run("generate", *options)
        assert result.code == 0, result.err
        return result

    def refuse(self, spec, *options):
        """The errors that one spec file gets."""
        self.write("specs/a.yaml", spec)
        result = self.run("generate", *options)
        assert result.code == 2, result.out
        return result.err
