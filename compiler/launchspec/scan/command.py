"""Whether a command starts vLLM's server: directly, or through wrappers, shells and containers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.catalog.images import is_official, may_serve
from launchspec.scan.formats.docker_run import ENGINES, read_docker_run
from launchspec.scan.model import Assignment, FoundStart, Search
from launchspec.scan.vllm_names import look_like_arguments
from launchspec.shell.lexer import ASSIGNMENT
from launchspec.shell.traced import GAP, Traced

MENTIONS_START = re.compile(
    r"vllm[\s\\\"',]+serve\b|vllm\.entrypoints\.(?:openai\.api_server|cli\.main)|vllm/vllm-openai|dynamo\.vllm"
)

_SHELLS = frozenset(("sh", "bash", "dash", "ash", "zsh", "ksh"))
# These run the rest of their words as they are.
_WRAPPERS = frozenset((
    "exec", "env", "nohup", "sudo", "time", "timeout", "nice", "ionice", "setsid", "stdbuf", "numactl",
    "taskset", "chrt", "command", "srun", "mpirun", "mpiexec", "uv", "uvx", "poetry", "pixi", "pipx", "conda",
    "mamba", "micromamba", "tini", "dumb-init", "gosu", "nsys", "screen", "systemd-run", "flock",
))  # fmt: skip
# These run them in a container that the command does not describe.
_CONTAINERS = frozenset(("apptainer", "singularity", "enroot", "kubectl", "oc", *ENGINES))
# These hand one of their words to a shell.
_CARRIERS = frozenset(("tmux", "sbatch", "su", "runuser", "script", "pdsh"))
_LEADS = frozenset(("vllm", "eval", "ssh", *ENGINES, *_SHELLS, *_CARRIERS))
_REPEATS_ENTRYPOINT = re.compile(r"serve|(\S*/)?(vllm|python[\d.]*|(ba)?sh)")
_ONLY_MENTION = re.compile(r"echo|printf|[pe]?grep|rg|p?kill\w*|which|type|man|git|sed|awk|ps|:|\[+|test")
_LOGS = re.compile(
    r"(\w+_)?(log|info|warn|warning|error|die|fail|say|msg|print|debug|usage)(_\w+)?", re.IGNORECASE
)
# Other projects' servers, which pass the flags that they do not know on to vLLM.
_OTHER_SERVERS = ("dynamo.vllm", "huggingfaceserver", "vllm_tgis_adapter")
_ASKS_FOR_HELP = re.compile(r"-h|--help(=.*)?|--version")
_PROGRAMS = re.compile(
    r"(?:(?:\S*/)?uv run )?(?:\S*/)?(?:vllm serve"
    r"|python[\d.]* (?:-u )?-m vllm\.entrypoints\.(?:cli\.main serve|openai\.api_server))(?!\S)"
)


def follow(search: Search, words: Sequence[Traced], start: FoundStart) -> None:
    """Add the start that this command makes, if it makes one."""
    plain = [word.by_default for word in words]
    names = [text.rpartition("/")[2] for text in plain]
    if not words or _ONLY_MENTION.fullmatch(names[0]) or _LOGS.fullmatch(names[0]):
        return
    for index, name in enumerate(names):
        if name.startswith("--") and not _is_wrapper(names[0]) and GAP not in names[0]:
            break
        if name not in _LEADS and not name.startswith("python") and GAP not in name:
            continue
        rest, outer = words[index:], _behind(words[:index], names[:index], start)
        if length := _program_length(rest, plain[index:]):
            if not any(map(_ASKS_FOR_HELP.fullmatch, plain[index:])):
                wrapped = plain[index + length - 1] in _OTHER_SERVERS or "--omni" in plain
                found = outer._replace(at=rest[0].at, program=rest[:length], words=rest[length:])
                search.starts.append(found._replace(wrapped=found.wrapped or wrapped))
            return
        if name in ENGINES and (run := read_docker_run(rest)):
            inside = run.applied_to(outer._replace(at=rest[0].at))
            follow_container(search, run.entrypoint, run.arguments, inside)
            return
        if _follow_shell(search, name, rest, outer):
            return
        if name.startswith("python"):
            break
    if start.command and len(words) > 2 and "vllm" in names[0].lower() and names[0].endswith(".sh"):
        _follow_unknown(search, words[1:], start._replace(at=words[0].at))


def follow_container(
    search: Search, entrypoint: Sequence[Traced] | None, arguments: Sequence[Traced], start: FoundStart
) -> bool:
    """Add the start of a container, and say whether it has one. With no entrypoint, it has its image's."""
    found, image = len(search.starts), start.image.by_default if start.image else ""
    if entrypoint is None and is_official(image):
        if arguments and _REPEATS_ENTRYPOINT.fullmatch(arguments[0].text):
            # That fails, unless another file replaces the entrypoint. What was meant is checked all the same.
            start = start if start.partial else start._replace(misplaced=arguments[0])
            follow(search, arguments, start)
            arguments = arguments[1:] if arguments[0].text == "serve" else []
        if len(search.starts) == found:
            # Without any, another file may still give them.
            search.starts.append(start._replace(words=arguments, partial=start.partial or not arguments))
        return True
    follow(search, [*(entrypoint or ()), *arguments], start)
    if len(search.starts) == found and (not image or GAP in image or may_serve(image)):
        skipped = [word.text for word in arguments[:1]] == ["serve"]
        if entrypoint is None or all(re.search(r"\.sh$|^(/\S+/)?(ba)?sh$", one.text) for one in entrypoint):
            _follow_unknown(search, arguments[skipped:], start, require_vllm_only_flag=not may_serve(image))
    return len(search.starts) > found


def _follow_unknown(
    search: Search, words: Sequence[Traced], start: FoundStart, require_vllm_only_flag: bool = True
) -> None:
    """Add a start for words that an unknown entrypoint or script most likely passes on to vLLM."""
    first = next((index for index, word in enumerate(words) if word.text.startswith("-")), 0)
    if first <= 1 and look_like_arguments(words, require_vllm_only_flag):
        search.starts.append(start._replace(words=words, guessed=True, partial=True))


def _program_length(words: Sequence[Traced], plain: Sequence[str]) -> int:
    if plain[1:2] == ["serve"] and GAP in plain[0] and words[0].mentions("vllm"):
        return 2
    if "-m" in plain[1:4] and (GAP in plain[0] or "python" in plain[0]):
        module = plain.index("-m") + 1
        if plain[module : module + 1] and plain[module] in _OTHER_SERVERS:
            return module + 1
        length = program_length(["python", *plain[module - 1 : module + 2]])
        return length and module - 2 + length
    return program_length(plain[:7])


def _is_wrapper(name: str) -> bool:
    return name in _WRAPPERS or name in _CONTAINERS or name in _CARRIERS or name == "ssh"


def _behind(before: Sequence[Traced], names: Sequence[str], start: FoundStart) -> FoundStart:
    """The start, with what the words before its program add."""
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
    return start._replace(env=env, image=image, through=(*start.through, before), guessed=guessed)


def _follow_shell(search: Search, name: str, words: Sequence[Traced], start: FoundStart) -> bool:
    """Follow the script that a shell, or a program that starts one, is given. True if there is one."""
    from launchspec.scan.formats.script import follow_script

    first = next((index for index, word in enumerate(words) if re.fullmatch(r"-\w*c\w*", word.text)), 0)
    if name in _SHELLS and first and all(re.match(r"[-+]|pipefail", one.text) for one in words[1:first]):
        index = next((i for i in range(first, len(words)) if not words[i].text.startswith("-")), None)
        if index is not None:
            inner = start._replace(through=(*start.through, words[:index]))
            follow_script(search, words[index], inner, words[index + 2 :])
        return True
    if name == "eval":
        follow_script(
            search, words[0].join(words[1:], " "), start._replace(through=(*start.through, words[:1]))
        )
        return True
    if name == "ssh" or name in _CARRIERS:
        for index, word in enumerate(words):
            if MENTIONS_START.search(word.text) or (name == "ssh" and word.text.rpartition("/")[2] == "vllm"):
                script = (
                    word.join(words[index:], " ") if name == "ssh" else word.sub("^--wrap=", lambda _: "")
                )
                inner = start._replace(through=(*start.through, words[:index]))
                found = len(search.starts)
                follow_script(search, script, inner._replace(env={}) if name == "ssh" else inner)
                return len(search.starts) > found
    return False


def program_length(words: Sequence[str]) -> int:
    """How many of the first words start vLLM's server, or 0."""
    match = _PROGRAMS.match(" ".join(word.replace(" ", "_") for word in words[:7]))
    return len(match[0].split()) if match else 0
