"""Follow a command to vLLM's server, through any wrappers, shells and containers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.catalog.images import API_SERVER, is_official, may_serve
from launchspec.scan.docker_run import ENGINES, inside_container, read_docker_run
from launchspec.scan.lost_arguments import report_shell_arguments
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.vllm_names import look_like_arguments
from launchspec.shell.approximate import BREAK, spellings, variants, without_options, words_of
from launchspec.shell.lexer import ASSIGNMENT
from launchspec.shell.traced import GAP, Assignment, Traced
from launchspec.shell.words import Item

# A file that does not match has nothing to do with vLLM.
MAY_HOLD_VLLM = re.compile(r"vllm|llm-d|huggingface|modelCommand|modelSpec|base_args", re.IGNORECASE)
MENTIONS_START = re.compile(
    r"vllm[\s\\\"',]+serve\b|vllm\.entrypoints\.(?:(?:openai\.)?api_server|cli\.main)|vllm/vllm-openai"
    r"|dynamo\.vllm|vllm(?:@[\w.]+|[)`]\"?) +serve\b"
)
COMMAND_LINE = re.compile(
    r"^[ \t]*(?:- )?(?:exec |nohup |ExecStart=)?[\w/.$-]*"
    r"(?:vllm serve|python[\d.]* -m vllm\.entrypoints\.openai\.api_server) [^\n]*(?:--(?!help)|\\$)",
    re.MULTILINE,
)

_SHELLS = frozenset(("sh", "bash", "dash", "ash", "zsh", "ksh"))
# These run the rest of their words as they are.
_WRAPPERS = frozenset((
    "exec", "env", "nohup", "sudo", "time", "timeout", "nice", "ionice", "setsid", "stdbuf", "numactl",
    "taskset", "chrt", "command", "srun", "mpirun", "mpiexec", "uv", "uvx", "poetry", "pixi", "pipx", "conda",
    "mamba", "micromamba", "tini", "dumb-init", "gosu", "nsys", "screen", "systemd-run", "flock",
))  # fmt: skip
# These run the rest of their words in a container that the command does not describe.
_CONTAINERS = frozenset(("apptainer", "singularity", "enroot", "kubectl", "oc", *ENGINES))
# These hand one of their words to a shell.
_SHELL_STARTERS = frozenset(("tmux", "sbatch", "su", "runuser", "script", "pdsh"))
_WORTH_FOLLOWING = frozenset(("vllm", "eval", "ssh", *ENGINES, *_SHELLS, *_SHELL_STARTERS))
# A command, or a shell's script, that starts with the server and sends nothing to the background.
_ONLY_VLLM = re.compile(
    r"(\S*sh( -\w+)+ )?\s*(exec )?(\S*vllm serve|\S*python\S* -m vllm)(&&|>&|[^&])*+"
).fullmatch
# A container in another's network may be a proxy that serves its ports.
_JOINS_NETWORK = re.compile(r"""(network_mode:|--net(work)?)[ ="']*(service|container):""").search
_REPEATS_ENTRYPOINT = re.compile(r"serve|(\S*/)?(vllm|python[\d.]*|(ba)?sh)")
_RUNS_NOTHING = re.compile(r"echo|printf|[pe]?grep|rg|p?kill\w*|which|type|man|git|sed|awk|ps|:|\[+|test")
LOGS = re.compile(
    r"(\w+_)?(log|info|warn|warning|error|die|fail|say|msg|print|debug|usage|help)(_\w+)?", re.IGNORECASE
)
# Other projects' servers, which pass the flags that they do not know on to vLLM.
OTHER_SERVERS = ("dynamo.vllm", "huggingfaceserver", "vllm_tgis_adapter")
_DEMO_SERVER = "vllm.entrypoints.api_server"  # it has the engine's flags, and a few of its own
_VERSIONED = re.compile(r"(?:--\w+=)?vllm(?:\[[\w,]+\])?(?:@|==)v?(\d[\w.]*|latest)").fullmatch
_IS_COMMAND = re.compile(rf"\s*(?:\S+ ){{0,12}}?\S*(?:{MENTIONS_START.pattern}).*\s--", re.DOTALL).match
_ASKS_FOR_HELP = re.compile(r"-h|--help(=.*)?|--version")


def follow(search: Search, words: Sequence[Traced], start: FoundStart) -> None:
    """Add the start that this command makes, if it makes one."""
    texts = [word.by_default for word in words]
    names = ["vllm" if _VERSIONED(text) else text.rpartition("/")[2] for text in texts]
    if not words or _RUNS_NOTHING.fullmatch(names[0]) or LOGS.fullmatch(names[0]):
        return
    # The words are an unknown program's arguments, in which only vLLM's own command counts.
    in_arguments = False
    for index, name in enumerate(names):
        in_arguments |= name.startswith("--") and not _is_wrapper(names[0]) and GAP not in names[0]
        if name not in _WORTH_FOLLOWING and not name.startswith("python") and GAP not in name:
            continue
        rest, length = words[index:], _program_length(words[index], texts[index:])
        if in_arguments and not length:
            continue
        outer = _behind(words[:index], names[:index], start._replace(guessed=start.guessed or in_arguments))
        for asked in filter(None, map(_VERSIONED, texts[: index + 1])):
            outer = outer._replace(reinstalled=True, pinned=None if asked[1] == "latest" else asked[1])
        module = texts[index + length - 1] if length else ""
        is_module = name.startswith("python") and "vllm.entrypoints" in " ".join(texts[index : index + 4])
        is_other = module == _DEMO_SERVER or (not length and (texts[index].endswith("vllm") or is_module))
        if is_other and not start.conditional:
            search.other_commands.append(outer._replace(at=rest[0].at, program=rest[:5]))
        if length:
            if not any(map(_ASKS_FOR_HELP.fullmatch, texts[index:])):
                wrapped = outer.wrapped or module in (*OTHER_SERVERS, _DEMO_SERVER) or "--omni" in texts
                program, arguments = rest[:length], rest[length:]
                search.starts.append(
                    outer._replace(at=rest[0].at, program=program, words=arguments, wrapped=wrapped)
                )
            return
        if name in ENGINES and (run := read_docker_run(rest)):
            known = len(search.problems)
            inside = inside_container(search, run, outer._replace(at=rest[0].at))
            of_options = slice(known, len(search.problems))
            # The options of another program's container are not lint's concern.
            if not follow_container(search, run.entrypoint, run.arguments, inside) or start.conditional:
                del search.problems[of_options]
            return
        if _follow_shell(search, name, rest, outer):
            return
        in_arguments = name.startswith("python")
    if _follow_image(search, words, texts, names, start):
        return
    for word in words[1:] if start.script or start.kind == "Python" else ():
        # As for pm2, or a script's own helper from another file.
        if " " in word.text and _IS_COMMAND(word.text):
            search.follow_script(search, word, start._replace(guessed=True), None)
    if start.script and len(words) > 2 and "vllm" in names[0].lower() and names[0].endswith(".sh"):
        _follow_unknown(search, words[1:], start._replace(at=words[0].at))


def names_server(line: Traced) -> bool:
    """Tell whether a line of words has vLLM's command or image, in any branch."""
    return any(MENTIONS_START.search(text.replace(BREAK, " ")) for text in spellings(line))


def follow_branches(search: Search, line: Traced, start: FoundStart) -> bool:
    """Follow a line of words, and each of its variants. Return True if it surely starts vLLM."""
    found = len(search.starts)
    follow(search, words_of(without_options(line)), start)
    is_sure = len(search.starts) > found
    if not is_sure and (
        choice := next((one for one in line.gaps() if any(map(names_server, one[1].options))), None)
    ):
        # The branches choose the command itself, and each gets what later branches add.
        index, gap = choice
        for option in gap.options:
            search.spend(line.weight)
            follow_branches(search, line[:index] + option + line[index + 1 :], start)
        return False
    for variant in variants(line):
        search.spend(len(variant.text))
        follow(search, words_of(variant), start._replace(conditional=start.conditional or is_sure))
    return is_sure


def _follow_image(
    search: Search, words: Sequence[Traced], texts: Sequence[str], names: Sequence[str], start: FoundStart
) -> bool:
    """Follow `kubectl run` or `apptainer run` of a vLLM image, whose own entrypoint gets the arguments."""
    if _CONTAINERS.isdisjoint(names) or not {"run", "start"} & set(texts):
        return False
    for index, word in enumerate(words):
        image = word.sub(r"^(--image=|docker://)", lambda _: "")
        is_file = texts[index].endswith(".sif")
        if (is_file or image is not word or texts[index - 1] == "--image") and may_serve(image.by_default):
            first = texts.index("--") + 1 if "--" in texts else index + 1 + ("instance" in texts)
            arguments = words[first:] if "--" in texts or "--image" not in " ".join(texts) else []
            inside = start._replace(at=word.at, image=image, reinstalled=False, pinned=None)
            if "kubectl" in names or "oc" in names:
                inside = inside._replace(env={})
            return follow_container(search, None, arguments, inside)
    return False


def follow_container(
    search: Search, entrypoint: Sequence[Traced] | None, arguments: Sequence[Traced], start: FoundStart
) -> bool:
    """Add a container's start, and return True if it has one. With no entrypoint, the image's applies."""
    found, image = len(search.starts), start.image.by_default if start.image else ""
    if "ports" in start.container and _JOINS_NETWORK(search.file.text):
        start = start._replace(container={k: item for k, item in start.container.items() if k != "ports"})
    if entrypoint is None and is_official(image):
        if arguments and _REPEATS_ENTRYPOINT.fullmatch(arguments[0].text):
            # That fails, unless another file replaces the entrypoint. The intended command is still checked.
            start = start if start.partial else start._replace(misplaced=arguments[0])
            follow(search, arguments, start)
            arguments = arguments[1:] if arguments[0].text == "serve" else []
        if len(search.starts) == found:
            # If there are no arguments, another file may still give some.
            partial = start.partial or not arguments
            search.starts.append(start._replace(words=arguments, partial=partial, by_image=True))
        return True
    words = [*(entrypoint or ()), *arguments]
    if start.container and words and (entrypoint is None or not _ONLY_VLLM(" ".join(w.text for w in words))):
        # The checks take a hook to mean that other programs may add files or serve ports.
        start = start._replace(container={**start.container, "post_start": Item(True, words[0].at)})
    follow(search, words, start)
    if len(search.starts) == found and (not image or GAP in image or may_serve(image)):
        skipped = [word.text for word in arguments[:1]] == ["serve"]
        if entrypoint is None or all(re.search(r"\.sh$|^(/\S+/)?(ba)?sh$", word.text) for word in entrypoint):
            _follow_unknown(search, arguments[skipped:], start, require_vllm_only_flag=not may_serve(image))
    return len(search.starts) > found


def _follow_unknown(
    search: Search, words: Sequence[Traced], start: FoundStart, require_vllm_only_flag: bool = True
) -> None:
    """Add a start for words that an unknown entrypoint or script most likely passes on to vLLM."""
    first = next((index for index, word in enumerate(words) if word.text.startswith("-")), 0)
    if first <= 1 and look_like_arguments(words, require_vllm_only_flag):
        search.starts.append(start._replace(words=words, guessed=True, partial=True))


def _program_length(first: Traced, texts: Sequence[str]) -> int:
    """Count the first words that start vLLM's server, or another that passes flags on to it. It may be 0."""
    name = texts[0].rpartition("/")[2]
    if texts[1:2] == ["serve"]:
        return 2 if name == "vllm" or _VERSIONED(name) or (GAP in texts[0] and first.mentions("vllm")) else 0
    if "-m" not in texts[1:4] or not (GAP in texts[0] or "python" in texts[0]):
        return 0
    module = texts.index("-m") + 1
    if texts[module : module + 2] == ["vllm.entrypoints.cli.main", "serve"]:
        return module + 2
    return (
        module + 1 if "".join(texts[module : module + 1]) in (API_SERVER, _DEMO_SERVER, *OTHER_SERVERS) else 0
    )


def _is_wrapper(name: str) -> bool:
    return name in _WRAPPERS or name in _CONTAINERS or name in _SHELL_STARTERS or name == "ssh"


def _behind(before: Sequence[Traced], names: Sequence[str], start: FoundStart) -> FoundStart:
    """Return the start with the variables and the image that the wrappers before its program give it."""
    if not before:
        return start
    env, image = dict(start.env), start.image
    for word in before:
        name, value = word.partition("=")
        if value and ASSIGNMENT.match(word.text):
            env[name.text] = Assignment(name, value)
        elif value and name.text == "--container-image":
            image = value
        elif word.text.startswith("docker://"):
            image = word[len("docker://") :]
    if image is start.image and not _CONTAINERS.isdisjoint(names):
        image = before[0].gap()
    guessed = start.guessed or not (_is_wrapper(names[0]) or GAP in names[0])
    return start._replace(env=env, image=image, guessed=guessed)


def _follow_shell(search: Search, name: str, words: Sequence[Traced], start: FoundStart) -> bool:
    """Follow the script that a shell, or a program that starts one, is given. Return True if there is one."""
    first = next((index for index, word in enumerate(words) if re.fullmatch(r"-\w*c\w*", word.text)), 0)
    if name in _SHELLS and first and all(re.match(r"[-+]|pipefail", word.text) for word in words[1:first]):
        index = next((i for i in range(first, len(words)) if not words[i].text.startswith("-")), None)
        if index is not None:
            found = len(search.starts)
            search.follow_script(search, words[index], start, words[index + 2 :])
            # As in `sh -c vllm serve m`, whose script is the one word.
            is_split = _program_length(words[index], [word.text for word in words[index:]])
            if (is_split or len(search.starts) > found) and not start.conditional:
                report_shell_arguments(search, words[index], words[index + 1 :], search.starts[found:])
        return True
    if name == "eval":
        search.follow_script(search, words[0].join(words[1:], " "), start._replace(evaluated=True), None)
        return True
    for index, word in enumerate(words) if name == "ssh" or name in _SHELL_STARTERS else ():
        if MENTIONS_START.search(word.text) or (name == "ssh" and word.text.rpartition("/")[2] == "vllm"):
            found = len(search.starts)
            if name == "ssh":
                search.follow_script(search, word.join(words[index:], " "), start._replace(env={}), None)
            else:
                search.follow_script(search, word.sub("^--wrap=", lambda _: ""), start, None)
            return len(search.starts) > found
    return False
