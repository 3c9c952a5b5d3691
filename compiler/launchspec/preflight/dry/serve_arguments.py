"""Run the steps of `vllm serve` before its engine exists: parse, validate and build the engine's config."""

from __future__ import annotations

import argparse
import contextlib
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import vllm
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser

from .notes import NOTES
from .verdicts import Failure


class Serve:
    """vLLM's `serve` command."""

    def __init__(self) -> None:
        self._parser = FlexibleArgumentParser(prog="vllm")
        # Use a subparser, as the real command does, since a flat parser reads some arguments differently.
        _entry_point("make_arg_parser")(self._parser.add_subparsers(dest="subparser").add_parser("serve"))
        self._validate = _entry_point("validate_parsed_serve_args")
        self._validate_server = None
        # Its module imports the whole web server, which the engine can do without.
        with contextlib.suppress(ImportError):
            self._validate_server = _entry_point("validate_api_server_args")

    def parse(self, words: list[str]) -> argparse.Namespace:
        def refuse(parser: object, message: str) -> NoReturn:
            raise Failure(True, message, "arguments")

        FlexibleArgumentParser.error = refuse
        arguments: argparse.Namespace = self._parser.parse_args(["serve", *words])
        arguments.model = arguments.model_tag or arguments.model
        self._validate(arguments)
        if not self._validate_server:
            NOTES.skipped.add("the API server's own checks, since this Python lacks one of its packages")
        elif not arguments.headless:
            self._validate_server(arguments)
        return arguments


def engine_config(arguments: argparse.Namespace) -> Any:
    engine = AsyncEngineArgs.from_cli_args(arguments)
    return engine.create_engine_config(UsageContext.OPENAI_API_SERVER, headless=arguments.headless)


def _entry_point(name: str) -> Any:
    """Import a function of the API server, which releases keep in different modules."""
    package = Path(vllm.__path__[0])
    for path in sorted(package.glob("entrypoints/**/*.py")):
        if f"\ndef {name}(".encode() in path.read_bytes():
            module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            return getattr(import_module(module), name)
    raise ImportError(f"no module of vllm.entrypoints defines {name}")
