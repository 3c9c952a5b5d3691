"""Entries of vllm-project/recipes. Each list of arguments counts as a start, since the site combines them."""

from __future__ import annotations

from launchspec.scan.formats import markdown
from launchspec.scan.loose_arguments import arguments_among
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.yaml_node import YamlNode

_ARGUMENT_KEYS = ("args", "base_args", "extra_args", "vllm_args")
_VARIABLE_KEYS = ("env", "base_env", "extra_env")


def matches(clues: Clues) -> bool:
    keys = clues.document.keys
    return ("meta" in keys and "model" in keys) or "deploy_type" in keys


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    has_own_image = any(path[-1:] == ("docker_image",) for path, _ in content.walk())
    # An image of unknown name says only that its vLLM may be a fork.
    outer = outer._replace(kind="recipe", partial=True, image=content.text if has_own_image else None)
    for path, node in content.walk():
        arguments = next((node.get(key) for key in _ARGUMENT_KEYS if node.get(key).items()), None)
        env = next((node.get(key) for key in _VARIABLE_KEYS if node.get(key).entries()), None)
        if (written := arguments or env) and "router" not in path:
            words = arguments_among(arguments.words()) if arguments else []
            variables, wrapped = env.variables() if env else {}, "omni" in content.keys
            search.starts.append(
                outer._replace(at=written.key.at, words=words, env=variables, wrapped=wrapped)
            )
    if guide := content.get("guide"):
        markdown.find(search, YamlNode(guide.text), outer)
        search.note_prose(guide.text)
