"""Data of the scanner: a found start, the search that collects starts, and the protocol of a format."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from launchspec.base.problems import Position, Problem, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.catalog.images import INSTALLS_VLLM, pinned_release
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.uses import Uses
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Assignment, Traced
from launchspec.shell.words import Item

if TYPE_CHECKING:
    from launchspec.scan.repository import Repository

# The most characters of commands to follow in one file. Functions and branches multiply them.
MAX_WORK = 4_000_000

_TEMPLATE_SUFFIX = re.compile(r"\.(j2|jinja2?|tpl|tftpl|tmpl|template|example|sample|in)$")


class PodContainer(NamedTuple):
    """One container, with the pod spec and the Kubernetes object that hold it."""

    document: YamlNode
    spec: YamlNode
    container: YamlNode
    name: str | None = None  # set in an outline, which has no nodes

    def outline(self) -> PodContainer:
        nothing = YamlNode(self.document.source)
        return PodContainer(nothing, nothing, nothing, self.object_name)

    @property
    def object_name(self) -> str | None:
        name, namespace = (self.document.get("metadata", key).data for key in ("name", "namespace"))
        kind = self.document.get("kind").data
        return f"{kind} {f'{namespace}/' * bool(namespace)}{name}" if name else self.name


class Unit(NamedTuple):
    """A systemd unit file or a drop-in."""

    # The section, key and value of each `Key=value`, with its continued lines joined.
    entries: Sequence[tuple[str, Traced, Traced]]

    def values(self, name: str, wanted: str = "Service") -> list[Traced]:
        """List the values of a section's key since the last empty one, which clears the list."""
        found: list[Traced] = []
        for section, key, value in self.entries:
            if (section, key.text) == (wanted, name):
                found = [*found, value] if value.text else []
        return found


class DockerOption(NamedTuple):
    """One option of `docker run`. An empty name stands for a variable that holds options."""

    name: str  # the long one
    value: Traced | None
    written: Traced


class DockerRun(NamedTuple):
    """One `docker run` command."""

    engine: Traced
    options: Sequence[DockerOption]
    image: Traced
    arguments: Sequence[Traced]

    @property
    def entrypoint(self) -> list[Traced] | None:
        """The words of the last --entrypoint, or None if the image's own applies."""
        given = [value for name, value, _ in self.options if name == "entrypoint" and value]
        return [word for word in given[-1:] if word.text] if given else None


class Keyword(NamedTuple):
    """One keyword argument. Its value is plain data, in which a gap stands for whatever is unknown."""

    name: Traced
    value: Any
    written: Traced  # the value
    is_sure: bool = True  # it is passed in every branch


class Call(NamedTuple):
    """A call of one of vLLM's engine classes."""

    name: str
    keywords: Sequence[Keyword]


class FoundStart(NamedTuple):
    """One start of vLLM's server or engine. Each step from the file to the program adds what it knows."""

    kind: str  # what holds it, as shown to users
    at: Position
    program: Sequence[Traced] = ()  # empty where an image or a chart supplies it
    words: Sequence[Traced] = ()  # the arguments after `vllm serve`
    env: Mapping[str, Assignment] = MappingProxyType({})
    image: Traced | None = None
    # The container's devices and mounts, under Compose's keys. Empty unless the file describes it whole.
    container: Mapping[str, Item] = MappingProxyType({})
    partial: bool = False  # a chart, a launcher or another file adds arguments
    guessed: bool = False  # the words look like vLLM's, but nothing shows that they reach it unchanged
    wrapped: bool = False  # a program with flags of its own reads the words first
    evaluated: bool = False  # `eval` parses the words a second time
    reinstalled: bool = False  # vLLM is installed first, so the image's tag does not name its release
    pinned: str | None = None  # the release that this install asks for
    by_image: bool = False  # the official image's entrypoint gets the words
    conditional: bool = False  # a copy of an earlier start, with what one branch of its script adds
    misplaced: Traced | None = None  # a program's name, where the entrypoint is already the server
    ignored: Sequence[Traced] = ()  # the keys of a --config file that are false
    card: str | None = None  # that its log names
    call: Call | None = None  # in place of a program and its words
    # Where it was found.
    service: str | None = None  # of a Compose file
    pod: PodContainer | None = None
    run: DockerRun | None = None
    script: Traced | None = None  # the outermost one

    @property
    def names(self) -> list[str]:
        """The names of its container, its Kubernetes object and its Compose service, where it has them."""
        pod = self.pod
        nodes = (pod.container.get("name"), pod.document.get("metadata", "name")) if pod else ()
        return [str(name) for name in (*(node.data for node in nodes), self.service) if name]

    def after(self, code: str) -> FoundStart:
        """Return the start with the vLLM that this shell code installs, if it installs one."""
        installs = len(INSTALLS_VLLM.findall(code))
        # Several installs may be in different branches.
        pinned = pinned_release(code) if installs == 1 else None
        return self._replace(reinstalled=True, pinned=pinned) if installs else self


class Clues(NamedTuple):
    """The evidence for a format: either a file's name, or its text, or one of its YAML documents."""

    path: str = ""
    name: str = ""  # in lower case, and without a suffix such as .j2
    text: str = ""
    document: YamlNode = YamlNode(Traced.of(SourceFile("", "")))

    @classmethod
    def of_path(cls, path: str) -> Clues:
        return cls(path, _TEMPLATE_SUFFIX.sub("", os.path.basename(path).lower()))


class Format(Protocol):
    """A module of `scan/formats/`."""

    def matches(self, clues: Clues) -> bool:
        """Tell whether the clues point to this format."""

    def find(self, search: Search, content: YamlNode, outer: FoundStart) -> None:
        """Add the starts in a YAML document or, for a format of plain text, in `content.source`."""


@dataclass
class Search:
    """The starts of one file, and the problems that showed on the way to them."""

    file: SourceFile
    # Formats hold one another, and so do commands and scripts. These are passed in to avoid import circles.
    format_of: Callable[[Clues], Format | None]
    follow_script: Callable[[Search, Traced, FoundStart, Sequence[Traced] | None], None]
    format: Format | None = None  # of the file
    starts: list[FoundStart] = field(default_factory=list)
    other_commands: list[FoundStart] = field(default_factory=list)  # vLLM's, which start no server
    problems: list[Problem] = field(default_factory=list)
    read: set[str] = field(default_factory=set)  # the variables that the file reads itself
    documents: Sequence[YamlNode] = ()  # those of the YAML file that is being read
    prose: list[range] = field(default_factory=list)  # the offsets of text that is only printed or shown
    uses: Uses | None = None
    repository: Repository | None = None  # without it, no other file is read
    _work: int = 0

    def give_up(self, message: str, at: Position, hint: str = "", warning: bool = False) -> None:
        """Record that a part was not checked. That is an error, unless the part seems to start no vLLM."""
        self.problems.append(Rule.NOT_UNDERSTOOD.problem(message, at, hint=hint, warning=warning))

    def give_up_on(self, error: SpecError, text: Traced, warning: bool | None = None) -> None:
        """Record the error of a parser of `text`. By default, it is a warning if that seems unrelated."""
        problem = error.problems[0]
        at = problem.positions[0] if problem.positions else Position(self.file)
        if at.file is not self.file:
            at = text[at.offset : at.offset + at.length].at
        warning = not may_start_vllm(text.text) if warning is None else warning
        self.give_up(problem.message, at, warning=warning)

    @property
    def takes_values(self) -> Repository | None:
        """The repository, if its values are to be filled in. `lint --fix` must see only the file's own."""
        return None if self.uses else self.repository

    def has_start_in(self, text: Traced) -> bool:
        """Tell whether one of the last starts takes its program or its first argument from this text."""
        first, last = text.start, text[-1:].start
        return any(first <= w.start <= last for s in self.starts[-50:] for w in (*s.program, *s.words[:1]))

    def is_prose(self, offset: int) -> bool:
        return any(offset in span for span in self.prose)

    def note_prose(self, text: Traced) -> None:
        self.prose.append(range(text.start, text[-1:].start + 1))

    def spend(self, characters: int) -> None:
        """Count work against the file's limit, and raise an error beyond it."""
        self._work += characters + 20
        if self._work > MAX_WORK:
            message = f"the file's commands expand to more than {MAX_WORK:,} characters"
            raise Rule.PAST_LIMIT.error(message, Position(self.file))
