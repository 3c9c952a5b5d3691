"""Read a pod's variables, and expand $(NAME) as the kubelet does."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from launchspec.base.late_text import Variable
from launchspec.scan.model import Search
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.approximate import Reference
from launchspec.shell.traced import Assignment, Traced

REFERENCE = re.compile(r"\$\$|\$\(([A-Za-z_][\w.-]*)\)")
# The values of the ConfigMap of a name.
ConfigMaps = Callable[[str], Mapping[str, Assignment]]


def environment_of(
    entries: Sequence[YamlNode],
    search: Search,
    config_map: ConfigMaps | None = None,
    sources: Sequence[YamlNode] = (),
) -> dict[str, Assignment]:
    """Return the variables of a container's `env` list, after those of `sources`, which is its `envFrom`."""
    env: dict[str, Assignment] = {}
    for source in sources:
        if config_map and (reference := source.get("configMapRef", "name")):
            prefix, here = str(source.get("prefix").data or ""), reference.text
            for key, (written, found) in config_map(here.text).items():
                env[prefix + key] = Assignment(here.adopted(written), here.adopted(found))
    for entry in (entry for entry in entries if entry.get("name")):
        name, value = entry.get("name").text, entry.get("value")
        text = expand(value.text, env, search) if value else name.gap(Variable(name.text))
        if config_map and (reference := entry.get("valueFrom", "configMapKeyRef")):
            given = config_map(str(reference.get("name").data)).get(str(reference.get("key").data))
            text = name.adopted(given.value) if given else text
        env[name.text] = Assignment(name, text)
    return env


def expand_references(text: Traced, value_of: Callable[[str, Traced], Traced]) -> Traced:
    """Expand $$ and $(NAME) as the kubelet does. `value_of` gets the name, and the reference as written."""
    return text.sub(REFERENCE, lambda found: value_of(found[1], text.group(found)) if found[1] else "$")


def expand(text: Traced, env: Mapping[str, Assignment], search: Search) -> Traced:
    """Fill in the container's variables. A reference to any other becomes a gap."""

    def value_of(name: str, written: Traced) -> Traced:
        search.read.add(name)
        if search.uses:
            search.uses.references.append(Reference(written[2:-1], env[name].value if name in env else None))
        return env[name].value if name in env else written.gap(Variable(name))

    return expand_references(text, value_of)
