"""One release's catalog of flags, JSON keys and variables, with vLLM's rules for matching a name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

Facts = Mapping[str, Any]
# A section, or a function that loads it when it is first used.
LazySection = Mapping[str, Facts] | Callable[[], Mapping[str, Facts]]
Style = Literal["negatable", "store_true", "single", "many", "repeated", "json"]


class Values(NamedTuple):
    """The values that a flag, a JSON key or a variable accepts: any of `types`, or any of `choices`."""

    # text, integer, number, size (8k), auto, boolean, list, object, json (anything), null, empty,
    # pairs (image=2,video=1)
    types: Sequence[str] = ()
    choices: Sequence[str] = ()
    # Other accepted spellings. "case" and "case-and-dashes" are for choices, "dashes" for an object's keys.
    fold: str = ""
    # Built-in names, where plugins may add others.
    known: Sequence[str] = ()
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None
    items: Values | None = None
    # The object accepts only the keys in the catalog.
    closed: bool = False
    # For a variable that is on or off, the words that mean on.
    on: Sequence[str] = ()
    default: Any = None
    # The default is computed at start, so the catalog has none.
    computed: bool = False
    deprecated: bool = False

    @classmethod
    def of(cls, facts: Facts) -> Values:
        fields = {name: facts[name] for name in cls._fields if name in facts}
        if "items" in fields:
            fields["items"] = cls.of(fields["items"])
        return cls(**fields)


class Flag(NamedTuple):
    # The full spelling, without dashes in front.
    name: str
    style: Style
    values: Values = Values()
    # "?" where the value may be left out, or an exact count.
    nargs: str | int | None = None
    # For a spelling such as no-enforce-eager, the flag that it turns off.
    negates: str | None = None


def spellings_of(flags: Iterable[tuple[str, Facts]]) -> dict[str, tuple[str, bool]]:
    """Return every full spelling of these flags, with its flag and whether it turns that flag off."""
    found = {}
    for name, facts in flags:
        found[name] = name, False
        if facts["style"] == "negatable":
            found[f"no-{name}"] = name, True
        for option in facts.get("aliases", ()):
            found[option.lstrip("-")] = name, False
        for option in facts.get("opposites", ()):
            found[option.lstrip("-")] = name, True
    # vLLM rewrites -O before argparse sees it.
    if "optimization-level" in found:
        found["O"] = "optimization-level", False
    return found


class Catalog:
    def __init__(
        self,
        release: str,
        flags: Mapping[str, Facts],
        keys: Mapping[str, Facts],
        variables: Mapping[str, Facts],
        metrics: LazySection = dict,
        facts: LazySection = dict,
        is_stock: bool = False,
        wheel: Mapping[str, str] | None = None,
        classes: LazySection = dict,
    ) -> None:
        self.release = release
        # It describes the release as published, and not a fork or a local build.
        self.is_stock = is_stock
        # For one that was fetched, the `name` and `sha256` of the index's wheel.
        self.wheel = wheel
        self.flags = flags
        # By dotted path, such as compilation-config.pass_config.fuse_norm_quant.
        self.keys = keys
        self.variables = variables
        self._metrics = metrics
        self._facts = facts
        self._classes = classes
        self._found: dict[str, Flag | None] = {}
        self._prefix_matches: dict[str, list[str]] = {}

    @cached_property
    def metrics(self) -> Mapping[str, Facts]:
        """The Prometheus metrics by name. Empty means that they are not known, not that there are none."""
        return self._metrics() if callable(self._metrics) else self._metrics

    @cached_property
    def facts(self) -> Mapping[str, Facts]:
        """What else was read from the release's source, by name. A fact that is missing is not known."""
        return self._facts() if callable(self._facts) else self._facts

    @cached_property
    def classes(self) -> Mapping[str, Facts]:
        """The keywords of the engine classes, such as `LLM.model`. Empty means that they are not known."""
        return self._classes() if callable(self._classes) else self._classes

    def flag(self, name: str) -> Flag | None:
        """Return the flag that `name` stands for: it may be an alias, a unique prefix or use underscores."""
        if name not in self._found:
            matches = self.matches(name)
            self._found[name] = self._flag(matches[0]) if len(matches) == 1 else None
        return self._found[name]

    def matches(self, name: str) -> list[str]:
        """Return the spellings that `name` could stand for. vLLM refuses it unless there is exactly one."""
        name = name.replace("_", "-")
        if name in self.flags or name in self.spellings:
            return [name]
        if name not in self._prefix_matches:
            longer = (text for text in self.spellings if name and text.startswith(name))
            self._prefix_matches[name] = sorted(set(longer) - self._short_spellings)
        return list(self._prefix_matches[name])

    @cached_property
    def spellings(self) -> dict[str, tuple[str, bool]]:
        """Every full spelling, with its flag and whether it turns that flag off."""
        return spellings_of(self.flags.items())

    @cached_property
    def _short_spellings(self) -> set[str]:
        aliases = (option for facts in self.flags.values() for option in facts.get("aliases", ()))
        return {"O", *(option[1:] for option in aliases if not option.startswith("--"))}

    def _flag(self, spelling: str) -> Flag:
        name, turns_off = (spelling, False) if spelling in self.flags else self.spellings[spelling]
        facts = self.flags[name]
        if turns_off:
            return Flag(spelling, "store_true", negates=name)
        return Flag(name, facts["style"], Values.of(facts), facts.get("nargs"))

    def key(self, path: str) -> Values | None:
        return Values.of(self.keys[path]) if path in self.keys else None

    def keys_under(self, path: str) -> list[str]:
        return self._children.get(path, [])

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for path in self.keys:
            parent, _, name = path.rpartition(".")
            children.setdefault(parent, []).append(name)
        return children

    def has_choices(self, name: str) -> bool:
        """Tell whether this flag, key or variable takes one of a list of words, which a fork may extend."""
        return any(table.get(name, {}).get("choices") for table in (self.flags, self.keys, self.variables))

    def variable(self, name: str) -> Values | None:
        return Values.of(self.variables[name]) if name in self.variables else None
