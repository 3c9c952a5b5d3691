"""Find vLLM in any structured file by its shape: an image beside its command, or a mapping of arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.catalog.classes import ENGINE_KWARGS
from launchspec.catalog.images import may_serve
from launchspec.scan.command import MENTIONS_START, follow, follow_container
from launchspec.scan.loose_arguments import arguments_among, follow_argument_lists, follow_variables
from launchspec.scan.model import Call, FoundStart, Keyword, Search
from launchspec.scan.references import environment_of, expand
from launchspec.scan.templates import ACTION
from launchspec.scan.vllm_names import are_flags
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import GAP, Assignment, Traced, split_words

# Here `command` follows the image's entrypoint. In Kubernetes and its charts, it replaces it.
_AS_IN_DOCKER = re.compile(r"docker_|podman_|containerdefinitions", re.IGNORECASE)
_PROGRAM = re.compile(rf"(\S*/)?(vllm|python[\d.]*|(ba)?sh|env|uvx?|tini|{GAP})|\S+\.(sh|py)")
_HOLDS_ARGUMENTS = re.compile(r"(?:vllm|engine|extra|serve|server)?[-_]?(?:args|arguments|flags)", re.I)
_ENGINES_OWN = re.compile(r"(?:vllm|engine|llm)[-_]?(?:kwargs|args|params)", re.IGNORECASE)


def follow_mapping(search: Search, path: Sequence[str], node: YamlNode, outer: FoundStart) -> None:
    """Add the starts that this mapping's own keys describe."""
    entries = {key.lower(): inner for key, inner in node.entries().items()}
    image, found = _image_of(entries), len(search.starts)
    command = entries.get("command") or entries.get("cmd")
    arguments, entrypoint = entries.get("args") or entries.get("arguments"), entries.get("entrypoint")
    lists = [one for one in (entrypoint, command, arguments) if one and not one.keys]
    is_vllm_image = bool(image and may_serve(image.text))
    if not (is_vllm_image or lists or any(key.endswith(("args", "flags", "params")) for key in entries)):
        return
    env = _variables(entries.get("env") or entries.get("environment"), search)
    start = outer._replace(kind="container" if image else "list of arguments", image=image, env=env)
    if lists:
        start = start._replace(at=lists[-1].key.at)
        words = [[_expanded(word, path, env, search) for word in _words(one)] for one in lists]
        whole = [word for some in words for word in some]
        is_docker = bool(_AS_IN_DOCKER.search(" ".join(path)))
        if image and (
            is_vllm_image or GAP in image.text or MENTIONS_START.search(" ".join(word.text for word in whole))
        ):
            replaces = entrypoint or (not is_docker and whole and _PROGRAM.fullmatch(whole[0].by_default))
            # An unknown chart may put more words before these, or read them in its own way.
            is_known = is_docker or "containers" in path[-2:]
            known = start if is_known else start._replace(partial=True, guessed=True)
            follow_container(search, whole if replaces else None, [] if replaces else whole, known)
        elif any(one.items() for one in lists) and not any(MENTIONS_START.search(w.text) for w in whole[:1]):
            follow(search, whole, start._replace(guessed=True, partial=True))
    if not re.search("sglang|router", "".join(path).lower()):
        listed = start._replace(env={}) if len(search.starts) > found else start
        follow_argument_lists(search, node, listed._replace(kind="list of arguments"))
        for key, inner in entries.items():
            _follow_arguments(search, key, inner, listed._replace(kind="list of arguments", partial=True))
    if image and is_vllm_image and len(search.starts) == found and "command" not in node.get("image").keys:
        start = start._replace(at=image.at, partial=True, guessed=True)
        if not follow_container(search, None, [], start):
            follow_variables(search, start)


def _image_of(entries: dict[str, YamlNode]) -> Traced | None:
    node = entries.get("image") or entries.get("image_uri") or entries.get("docker_image")
    # vLLM's own chart has the command beside the repository and the tag.
    node = node or ("command" in entries and entries.get("repository")) or None
    if not node or node.items():
        return None
    parts = node.entries() if node.keys else {"repository": node, "tag": entries.get("tag")}
    name, registry, tag = (
        parts.get("repository") or parts.get("name"),
        parts.get("registry"),
        parts.get("tag"),
    )
    if not name:
        return None
    text = registry.text + "/" + name.text if registry else name.text
    return (text + ":" + tag.text if tag else text).sub(ACTION, lambda _: GAP)


def _words(node: YamlNode) -> list[Traced]:
    if node.items():
        return arguments_among(word.sub(ACTION, lambda _: GAP) for word in node.words())
    return split_words(node.text.sub(ACTION, lambda _: GAP).sub(r"\\\n", lambda _: " "))


def _expanded(word: Traced, path: Sequence[str], env: dict[str, Assignment], search: Search) -> Traced:
    return expand(word, env, search) if "containers" in path[-2:] else word


def _variables(node: YamlNode | None, search: Search) -> dict[str, Assignment]:
    """Read a mapping, a list of names and values, or a list of NAME=value."""
    if not node:
        return {}
    pairs = (item.text.partition("=") for item in node.items() if isinstance(item.data, str))
    listed = {name.text: Assignment(name, value) for name, value in pairs if value}
    return node.variables() | listed | environment_of(node.items(), search)


def _follow_arguments(search: Search, key: str, node: YamlNode, start: FoundStart) -> None:
    """Follow a mapping from flags or from the engine's keywords to their values."""
    names = [name.lstrip("-") for name in node.keys]
    is_own = bool(_ENGINES_OWN.fullmatch(key))
    if not (names and (is_own or _HOLDS_ARGUMENTS.fullmatch(key))) or not are_flags(names, 0.6):
        return
    start = start._replace(at=node.key.at, guessed=True)
    if all(name.startswith("-") for name in node.keys):
        words = []
        for name, inner in node.entries().items():
            value = node.python_value(name)
            is_switch = value is None or isinstance(value, bool)
            words += [inner.key, *([] if is_switch else inner.words() if inner.items() else [inner.text])]
        search.starts.append(start._replace(words=words))
    elif is_own or start.image:
        keywords = [
            Keyword(inner.key.sub("-", lambda _: "_"), node.python_value(name), _written(inner))
            for name, inner in node.entries().items()
        ]
        search.starts.append(start._replace(call=Call(ENGINE_KWARGS, keywords), wrapped=key != ENGINE_KWARGS))


def _written(node: YamlNode) -> Traced:
    return node.source[node.data.start.start_mark.index :][:20000] if node.keys or node.items() else node.text
