"""Lint against vLLM's real parser, on other people's files.

    python benchmarks/lint.py FOLDER...

It needs vLLM in this Python, whose release is the one that is checked. For each folder it prints:

- how many misspelt flags are found at their lines, with and without --vllm;
- how many of lint's errors on the files as they are the parser confirms;
- how long 1,000 files take, beside the time that PyYAML's Python loader needs only to read them.

It exits 1 where a target is missed. Nothing in the folders is run or changed.
"""

import argparse
import contextlib
import inspect
import itertools
import random
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import yaml

from launchspec.catalog.store import load_catalog
from launchspec.lint.checks import LintOptions
from launchspec.lint.run import lint
from launchspec.shell.traced import GAP

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import vllm_parser

FOUND_AT_LEAST = 0.95
TIMES_PYYAML_AT_MOST = 3
# The flags to misspell are chosen by the text alone, so that the scanner cannot bias the choice.
HOLDS_VLLM = re.compile(
    r"vllm[\s\"',\\-]+serve|vllm\.entrypoints|image:.*(vllm|llm-d)|vllm-openai|vllm_config|base_args"
    r"|engine_kwargs|vllm_args|repository:.*vllm|\b(LLM|EngineArgs)\("
    r"|modelSpec|VLLM_\w*ARGS|^max-num-batched-tokens:",
    re.MULTILINE,
)
FLAG = re.compile(r"(?<![\w`-])--(?P<name>[a-z][\w-]+)|^\s*(?P<key>[a-z]+(?:-[a-z0-9]+)+):")
KEYWORD = re.compile(r"""(?<![\w.-])(?P<name>[a-z]+(?:_[a-z0-9]+)+)(?:=|["']?:)""")
TAKES_KEYWORDS = re.compile(r"(?<!class )\b(?:LLM|(?:Async)?EngineArgs)\(|engine_kwargs\W+")
# Clients, routers and docker have these too.
SHARED = {"host", "port", "model", "seed", "config", "api-key", "tokenizer", "trust-remote-code", "revision"}
SHARED |= {"help", "device", "runner", "served-model-name", "tokenizer-mode", "chat-template", "log-level"}
PROSE = re.compile(r"^\s*(#|>|\||\*|echo |printf |description:|note:|\d\. |(- )?[A-Z][a-z]+ )|`|grep ")


def misspell(name, rng):
    """Return the name with one letter dropped, doubled, changed or swapped, such that vLLM refuses it."""
    while True:
        i = rng.randrange(1, len(name) - 1)
        middle = rng.choice(["", name[i] * 2, rng.choice("abcdefghijklmnopqrstuvwxyz")])
        swapped = name[:i] + name[i + 1] + name[i] + name[i + 2 :]
        wrong = rng.choice([name[:i] + middle + name[i + 1 :]] * 3 + [swapped])
        if "unrecognized" in refusal(["model", f"--{wrong}"]):
            return wrong


def refusal(arguments):
    try:
        vllm_parser.parse(arguments)
    except vllm_parser.Refused as error:
        return str(error) or "refused"
    return ""


def flags_in(text, options):
    for number, line in enumerate(text.split("\n"), 1):
        for match in () if PROSE.search(line) else FLAG.finditer(line.partition(" # ")[0]):
            name = match[match.lastgroup].replace("_", "-")
            if f"--{name}" in options and name not in SHARED:
                yield number, *match.span(match.lastgroup)


def keywords_in(text, options):
    """Yield the keywords that are written inside a call of an engine class, or under `engine_kwargs`."""
    for call in TAKES_KEYWORDS.finditer(text) if "vllm" in text.lower() else ():
        number, lines = text.count("\n", 0, call.start()), text.split("\n")
        indent = len(lines[number]) - len(lines[number].lstrip())
        inside = itertools.takewhile(lambda line, n=indent: line[: n + 1].isspace(), lines[number + 1 :])
        for offset, line in enumerate([lines[number], *inside], 1):
            for match in KEYWORD.finditer(line.partition("#")[0]):
                name = match["name"].replace("_", "-")
                if f"--{name}" in options and name not in SHARED:
                    yield number + offset, *match.span("name")


def texts_in(folder):
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix not in (".md", ".mdx", ".rst", ".txt", ".log", ".html"):
            with contextlib.suppress(UnicodeError):
                yield path, path.read_text()


def measure_misspellings(folder, catalog, rng, verbose):
    options, found, tried, silent = set(vllm_parser.options()), {None: 0, catalog: 0}, 0, 0
    for path, text in texts_in(folder):
        if not HOLDS_VLLM.search(text) or not (
            flags := [*flags_in(text, options), *keywords_in(text, options)]
        ):
            continue
        number, start, end = rng.choice(flags)
        lines, tried = text.split("\n"), tried + 1
        line = lines[number - 1]
        lines[number - 1] = line[:start] + (wrong := misspell(line[start:end], rng)) + line[end:]
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, path.name).write_text("\n".join(lines))
            for chosen in found:
                linted = lint([scratch], LintOptions(chosen))
                hit = any(
                    one.severity == "error"
                    and one.positions[0].line == number
                    and wrong.replace("_", "-") in one.message.replace("_", "-")
                    for one in linted.problems
                )
                found[chosen] += hit
                is_told = linted.problems or any(one.layer.arguments.is_incomplete for one in linted.starts)
                silent += not (hit or is_told or chosen)
                if verbose and not hit and not chosen:
                    print(f"    missed{' in silence' * (not is_told)}: {path}:{number} {line.strip()[:80]}")
    print(f"  misspelt flags found: {found[None]} of {tried}, with --vllm {found[catalog]}; {silent} silent")
    return min(found.values()) >= FOUND_AT_LEAST * tried


def is_confirmed(checked, problem, spot):
    """Check whether vLLM refuses exactly what the error names."""
    if checked.start.call and not spot:
        import vllm

        keyword = problem.message.split('"')[1]
        known = {*vllm.AsyncEngineArgs.__dataclass_fields__, *inspect.signature(vllm.LLM).parameters}
        return keyword not in known
    if spot and spot.path[0] == "env":
        try:
            vllm_parser.read_variable(spot.name, str(spot.data))
        except vllm_parser.Refused:
            return True
        return False
    if checked.start.misplaced:
        return bool(refusal([checked.start.misplaced.text, "model"]))
    groups = checked.layer.arguments.groups
    named = [
        one
        for one in groups
        if spot and spot.path[1] in (one.name.text.replace("_", "-"), one.flag and one.flag.name)
    ]
    if named:
        words = [word.by_default for one in named for word in (one.word, *one.values)]
    else:
        rest = list(
            itertools.dropwhile(lambda word: word.at[:3] != problem.positions[0][:3], checked.start.words)
        )
        words = [word.by_default for word in rest[:2]]
    # A value that is known only at start must not be the reason for the refusal.
    return any(map(bool, words)) and all(
        refusal(["model", *(w.replace(GAP, text) for w in words)]) for text in ("1", "auto")
    )


def measure_errors(folder, catalog):
    is_right = True
    for chosen in None, catalog:
        linted, verdicts, others = lint([str(folder)], LintOptions(chosen)), {}, set()
        for checked in linted.starts:
            for problem, spot in checked.findings:
                if problem.severity != "error":
                    continue
                if checked.release.name in (None, catalog.release):
                    verdicts[problem] = is_confirmed(checked, problem, spot)
                else:
                    others.add(problem)
        false = [problem for problem, confirmed in verdicts.items() if not confirmed]
        print(
            f"  {'with' if chosen else 'without'} --vllm: {len(linted.starts)} starts, "
            f"{len(verdicts)} errors, {len(false)} of them not confirmed; "
            f"{len(others)} more are for other releases"
        )
        print(
            *(f"    {problem.positions[0]}: {problem.message[:120]}\n" for problem in false), sep="", end=""
        )
        is_right &= not false
    return is_right


def measure_speed(folder):
    paths = [path for path, _ in texts_in(folder) if path.suffix in (".yaml", ".yml")]
    if not paths:
        return True
    with tempfile.TemporaryDirectory() as scratch:
        for index, path in zip(range(1000), itertools.cycle(paths)):
            shutil.copy(path, Path(scratch, f"{index}-{path.name}"))
        began = time.process_time()
        lint([scratch], LintOptions())
        ours = time.process_time() - began
        for path in Path(scratch).iterdir():
            with contextlib.suppress(yaml.YAMLError):
                list(yaml.safe_load_all(path.read_text()))
        theirs = time.process_time() - began - ours
    print(f"  1,000 YAML files: {ours:.1f} s of CPU, {ours / theirs:.2f} times what yaml.safe_load needs")
    return ours <= TIMES_PYYAML_AT_MOST * theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="list each misspelling that is missed")
    parser.add_argument("--no-speed", action="store_true", help="leave the timing out")
    args = parser.parse_args()
    catalog, met = load_catalog(vllm_parser.release()), []
    for folder in args.folders:
        print(f"{folder}, by vLLM {catalog.release}", flush=True)
        met.append(measure_misspellings(folder, catalog, random.Random(args.seed), args.verbose))
        met += measure_errors(folder, catalog), args.no_speed or measure_speed(folder)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
