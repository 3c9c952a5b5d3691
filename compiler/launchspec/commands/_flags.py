"""The flags that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from launchspec._rules import Rule


def add_specs_folder(parser: argparse.ArgumentParser, meaning: str = "the specs folder") -> None:
    """Add --specs alone, for a command that evaluates no launch."""
    parser.add_argument("--specs", default="specs", metavar="DIR", help=f"{meaning} (default: specs)")


def add_specs(parser: argparse.ArgumentParser) -> None:
    add_specs_folder(parser)
    parser.add_argument("--allow-commands", action="store_true", help="let $command values run")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="generated", metavar="DIR", help="the output folder (default: generated)"
    )


def add_format(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument("--format", choices=["text", "json", *others], default="text", help="how to report")


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="fail on a warning too")


def switch_setting(word: str) -> tuple[str, str]:
    """The name and the value of a --set."""
    name, equals, value = word.partition("=")
    if not equals:
        raise Rule.USAGE.error(f'--set needs SWITCH=VALUE, not "{word}"', hint=f"--set {word}= turns it off")
    return name, value


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        dest="backends",
        action="append",
        default=[],
        metavar="NAME",
        help="an attention backend of the model; may be repeated (default: every group)",
    )


def add_pins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pins", metavar="DIR", help="run with this generated folder of kernel choices")


def whole_number(least: int = 1, most: int | None = None) -> Callable[[str], int]:
    """The argparse type of a whole number within these bounds."""
    bounded = f"a whole number from {least}{f' to {most}' if most else ''}"
    wanted = "a positive whole number" if least == 1 and not most else bounded

    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least or (most and int(text) > most):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return int(text)

    return convert
