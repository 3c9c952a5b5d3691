"""From a launch's merged layers to its frozen values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from launchspec.diagnostics import Position, SpecError
from launchspec.resolve._launch.model import Launch, Setting
from launchspec.resolve._launch.options import Options, read_options
from launchspec.resolve._launch.scope import LaunchScope
from launchspec.resolve._launch.settings import Lowering
from launchspec.resolve._launch.switches import Switchboard, Types
from launchspec.resolve._launch.tables import Tables, TableWiring
from launchspec.resolve._layers.edits import Layer
from launchspec.resolve._layers.merge import EMPTY, Merger, Section, State
from launchspec.resolve._layers.reader import VALUE_SECTIONS

MAX_TEMPLATE_TEXT = 256 * 2**20
MAX_KEYS = 20_000_000


class Identity(NamedTuple):
    """The first fields of a Launch."""

    name: str
    node: str | None
    doc: str
    spec: str
    at: Position
    axes: Mapping[str, str]


class Merged(NamedTuple):
    identity: Identity
    names: dict[str, Any]  # what its templates see besides the sections
    layers: tuple[Layer, ...]
    state: State


class TooLarge(SpecError):
    """Going on with the next launch would only make it worse."""


class _Setup(NamedTuple):
    options: Options
    board: Switchboard
    lowerings: list[Lowering]


class Assembler:
    def __init__(self, merger: Merger, kernel_sets: Mapping[str, Any]) -> None:
        self._merger = merger
        self._wiring = TableWiring(kernel_sets)
        self._setups: dict[object, _Setup] = {}
        self._boards: dict[tuple[Section, Types], Switchboard] = {}
        self._template_text = 0
        self._keys = 0

    def assemble(self, merged: Merged) -> Launch:
        identity, names, layers, state = merged
        tables = _NO_TABLES
        if "kernels" in state or "warmup" in state:
            tables = self._wiring.tables(state)
            layers += tables.layers
            state = self._merger.apply(state, tables.layers)
        get = state.get
        key = (
            get("switches", EMPTY),
            get("vllm", EMPTY),
            get("model-config", EMPTY),
            get("targets", EMPTY),
            get("prefix", EMPTY),
        )
        options, board, lowerings = self._setups.get(key) or self._set_up(key)
        if board.untyped and (types := board.types_in(state)):
            options, board, lowerings = self._setups.get((key, types)) or self._set_up(key, types)
        problems: list[Any] = []
        sections: list[dict[str, Setting]] = []
        scope = None
        reading: tuple[tuple[str, Setting], ...] = ()
        for lowering in lowerings:
            section = get(lowering.name, EMPTY)
            settings, pending, late = lowering.sections.get(section) or lowering.section(section)
            if late:
                reading += tuple(late.values())
            if pending:
                settings = settings.copy() if section.shared else settings
                scope = scope or LaunchScope(names, state, board)
                for name, (entry, effects) in pending.items():
                    try:
                        settings[name] = setting = lowering.key(name, entry, effects, scope.evaluate)
                    except SpecError as error:
                        problems += error.problems
                    else:
                        if self._spend(setting):
                            reading += ((lowering.name, setting),)
            sections.append(settings)
        try:
            switches = board.resolve(state)
        except SpecError as error:
            problems += error.problems
        if problems:
            raise SpecError.of(problems)
        self._keys += 1 + sum(map(len, sections))
        if self._keys > MAX_KEYS:
            raise TooLarge(
                f"the launches have more than {MAX_KEYS:,} keys in all", identity.at, hint="drop an axis"
            )
        variables, env, serve, container = sections
        return Launch(
            *identity,
            variables,
            env,
            serve,
            container,
            reading,
            switches,
            options.prefixes,
            tables.kernels,
            tables.warmup,
            tables.needs_runtime,
            options.vllm,
            options.model_config,
            options.targets,
            layers,
        )

    def _set_up(self, key: tuple[Section, ...], types: Types = ()) -> _Setup:
        options = read_options(*key[1:])
        if (key[0], types) not in self._boards:
            self._boards[key[0], types] = Switchboard(key[0], types)
        board = self._boards[key[0], types]
        lowerings = [Lowering(name, board, options.style_of) for name in VALUE_SECTIONS]
        setup = self._setups[(key, types) if types else key] = _Setup(options, board, lowerings)
        return setup

    def _spend(self, setting: Setting) -> bool:
        """Count a templated setting against the limit, and say whether it has start-time parts."""
        late = False
        for _, value in setting.cases:
            for part in value.parts if value else ():
                self._template_text += len(part)
                late = late or type(part) is not str
        if self._template_text > MAX_TEMPLATE_TEXT:
            raise TooLarge(
                f"templates make more than {MAX_TEMPLATE_TEXT >> 20} MiB of text in all", setting.at
            )
        return late


_NO_TABLES = Tables()
