"""What the finders give: each start of vLLM in a file, and what they could not follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from launchspec.base.problems import Position, Problem, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.shell.traced import Traced
from launchspec.shell.words import Item

if TYPE_CHECKING:
    from launchspec.scan.formats.docker_run import DockerRun
    from launchspec.scan.formats.kubernetes import Pod
    from launchspec.scan.formats.systemd import Unit
    from launchspec.shell.parser import Command

# Characters of commands that are followed in one file. Functions and branches multiply them.
MAX_WORK = 4_000_000


class Assignment(NamedTuple):
    """A variable that a process gets."""

    name: Traced
    value: Traced


Environment = Mapping[str, Assignment]


class FoundStart(NamedTuple):
    """One start of vLLM's server. A finder hands it inwards, and each step adds what it knows."""

    kind: str  # what holds it, in words
    at: Position
    program: Sequence[Traced] = ()  # empty where an image or a chart supplies it
    words: Sequence[Traced] = ()  # what follows `vllm serve`
    env: Environment = MappingProxyType({})
    image: Traced | None = None
    through: tuple[Sequence[Traced], ...] = ()  # the words of each wrapper on the way, such as `sh -c`
    # Its container's devices and mounts, under Compose's keys. Empty unless the file says all of them.
    container: Mapping[str, Item] = MappingProxyType({})
    partial: bool = False  # a chart, a launcher or another file adds arguments
    guessed: bool = False  # only their look says that these words reach vLLM as they are
    wrapped: bool = False  # a program with flags of its own reads them first
    reinstalled: bool = False  # vLLM is installed on the way, so the image's tag does not name its release
    conditional: bool = False  # it is an earlier start, with what one branch of its script adds
    misplaced: Traced | None = None  # a program's name, where the entrypoint is already the server
    ignored: Sequence[Traced] = ()  # the keys of a --config file that are false
    # What it was found in.
    pod: Pod | None = None
    unit: Unit | None = None
    run: DockerRun | None = None
    command: Command | None = None  # of the outermost script


class Search:
    """The starts of one file, as they are found."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.starts: list[FoundStart] = []
        self.problems: list[Problem] = []
        # Each command that is neither an assignment nor a start, and each piece of logic.
        self.skipped: list[tuple[str, Position]] = []
        # The variables that the file reads itself.
        self.read: set[str] = set()
        self._work = 0

    def give_up(self, message: str, at: Position, hint: str = "") -> None:
        self.problems.append(Rule.NOT_UNDERSTOOD.problem(message, at, hint=hint))

    def give_up_on(self, error: SpecError, text: Traced | None = None) -> None:
        """Note a reader's error. `text` is what it was reading, unless that is the file itself."""
        problem = error.problems[0]
        at = problem.positions[0] if problem.positions else Position(self.file)
        if text and at.file is not self.file:
            offset = at.offset
            at = text[offset : offset + at.length].at
        self.give_up(problem.message, at)

    def spend(self, amount: int) -> None:
        self._work += amount + 20
        if self._work > MAX_WORK:
            message = f"the file's commands expand to more than {MAX_WORK:,} characters"
            raise Rule.PAST_LIMIT.error(message, Position(self.file))
