"""The pages of the manual that come from the code. `make docs` runs this to write them."""

import argparse
import tempfile
from pathlib import Path

from finding_examples import EXAMPLES, REPO, problems_of
from launchspec.cli.main import COMMANDS, GROUPS, build_parser
from launchspec.reference_pages import reference_page, rule_page
from scratch_project import Project

_COMMANDS_INTRODUCTION = """\
# Commands

<!-- Written by `make docs` from the parsers in cli/. Edit those, not this page. -->

`launchspec COMMAND --help` prints the same text, and `launchspec --version` the version. The exit status is
0 for success; 1 for drift, a refused launch, a lint error or a failed verification; and 2 for bad input
or usage.
"""


def parser_of(command):
    return actions_of(build_parser(command))[command]


def actions_of(parser):
    """Return the parser of each sub-command, by name."""
    found = (action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return next(found, {})


def arguments_of(parser):
    skipped = argparse._SubParsersAction, argparse._HelpAction
    return [action for action in parser._actions if not isinstance(action, skipped)]


def commands_page():
    lines = [_COMMANDS_INTRODUCTION, "| to | command | does |", "| --- | --- | --- |"]
    for heading, group in GROUPS.items():
        for index, (name, summary) in enumerate(group.items()):
            lines.append(f"| {'' if index else heading} | [`{name}`](#{name}) | {summary} |")
    for name in COMMANDS:
        parser = parser_of(name)
        lines += _section(f"## {name}", name, parser)
        for action, inner in actions_of(parser).items():
            lines += _section(f"### {name} {action}", f"{name} {action}", inner)
    return "\n".join([*lines, ""])


def _section(heading, words, parser):
    lines = ["", heading, "", parser.description]
    if arguments := arguments_of(parser):
        usage = [
            f"[{_spelling(action)}]" if action.nargs in ("?", "*") else _spelling(action)
            for action in arguments
            if action.required or not action.option_strings
        ]
        lines += "", f"`{' '.join(['launchspec', words, '[OPTIONS]', *usage])}`", ""
        lines += "| argument | meaning |", "| --- | --- |"
        for action in arguments:
            cells = f"`{_spelling(action)}`", action.help % vars(action)
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    notes = [group.description for group in parser._action_groups[2:]] + [parser.epilog]
    return lines + [line for note in notes if note for line in ("", note)]


def _spelling(action):
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    value = "" if action.nargs == 0 else f"{value}..." if action.nargs in ("+", "*", "...") else value
    return f"{'/'.join(action.option_strings)} {value}".strip()


def _example(example):
    """Return the example as a diff, under the message that the spec gets before the fix."""
    if example.command != ["generate"]:
        found = f"`launchspec {' '.join(example.command)}` reports it."
    else:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder))
            example.write(project)
            (problem,) = problems_of(project)
        found = f"```text\n{problem._replace(positions=(), launches=())}\n```"
    return f"{found}\n\n```diff\n{example.diff}```\n"


PAGES = {
    "docs/reference/commands.md": commands_page,
    "docs/reference/rules.md": lambda: rule_page({name: _example(one) for name, one in EXAMPLES.items()}),
    "docs/reference/spec-keys.md": reference_page,
}

if __name__ == "__main__":
    for path, make in PAGES.items():
        (REPO / path).write_text(make())
