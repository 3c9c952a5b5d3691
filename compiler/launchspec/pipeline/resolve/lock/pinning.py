"""Fill the lock's commits, digests and model files into launches, and report what is not pinned."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from launchspec.base.problems import Problem, Report, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.value_text import to_parts, to_words
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.launch.model import (
    Case,
    Launch,
    ModelConfig,
    ModelFiles,
    Setting,
    Target,
    Value,
)
from launchspec.pipeline.resolve.layers.edits import Edit, Layer
from launchspec.pipeline.resolve.lock.entries import Entry, Lock, folder_for, image_folder
from launchspec.pipeline.resolve.lock.references import (
    DRAFT,
    WITH_IMAGES,
    Reference,
    State,
    as_mapping,
    case_in,
    deciding,
    in_state,
    references,
    states,
    with_images,
)

_Key = tuple[str, str]
_REVISION, _TOKENIZER = ("serve", "revision"), ("serve", "tokenizer-revision")


class _Pins(NamedTuple):
    """What the lock changes in the launches that agree on their names."""

    settings: dict[_Key, Setting]
    layers: tuple[Layer, ...]
    targets: tuple[Target, ...]
    config: ModelConfig | None
    locked: tuple[tuple[str, str, str], ...]
    problems: list[Problem]
    launch: Launch  # kept, so that no id in its key is reused


class Pinner:
    def __init__(self, lock: Lock, context: Context) -> None:
        self._lock = lock
        self._context = context
        self._known: dict[tuple[int, ...], _Pins] = {}

    def pin(self, launch: Launch) -> Launch:
        others = map(launch.container.get, ("build", "pull_policy"))
        read = launch.targets, launch.env.get("VLLM_USE_MODELSCOPE"), launch.switches or None, *others
        key = tuple(map(id, (*deciding(launch).values(), *read)))
        pins = self._known.get(key) or self._known.setdefault(key, self._pins(launch))
        for problem in pins.problems if str(Rule.UNKNOWN_REFERENCE) not in launch.allow else ():
            if problem.rule not in launch.allow:
                self._context.report.add(problem, launch.name)
        serve, container = (
            {**getattr(launch, section), **{k[1]: one for k, one in pins.settings.items() if k[0] == section}}
            for section in ("serve", "container")
        )
        kept = tuple(pair for pair in launch.late_settings if (pair[0], pair[1].key) not in pins.settings)
        return replace(
            launch,
            serve=serve,
            container=container,
            late_settings=kept
            + tuple((key[0], one) for key, one in pins.settings.items() if one.variables()),
            model_config=launch.model_config or pins.config,
            targets=pins.targets,
            layers=launch.layers + pins.layers,
            locked=pins.locked,
        )

    def _entry(self, reference: Reference) -> Entry | None:
        return None if reference.unknown else self._lock.get(folder_for(reference))

    def _pins(self, launch: Launch) -> _Pins:
        found = references(launch)
        changes = {state: dict(self._changes(in_state(launch, state))) for state in states(launch)}
        keys = dict.fromkeys(key for changed in changes.values() for key in changed)
        settings = {key: _pinned_setting(launch, key, changes) for key in keys}
        own = [one.edits[0] for one in settings.values()]
        hint = "run launchspec lock"
        problems = [
            Rule.NOT_LOCKED.problem(f"the lock does not have the {one.role} {one}", one.at, hint=hint)
            for one in found
            if not one.unknown and not self._entry(one)
        ]
        locked = {(one.role, one.name, entry.resolved) for one in found if (entry := self._entry(one))}
        targets = tuple(
            one._replace(options=with_images(one.options, self._image)) if one.name in WITH_IMAGES else one
            for one in launch.targets
        )
        targets = launch.targets if targets == launch.targets else targets
        layers = (Layer("lock", "", own),) if own else ()
        return _Pins(settings, layers, targets, self._config(found), tuple(sorted(locked)), problems, launch)

    def _image(self, name: str) -> str:
        entry = self._lock.get(image_folder(name))
        return f"{name}@{entry.resolved}" if entry and "@" not in name else name

    def _changes(self, found: Sequence[Reference]) -> Iterator[tuple[_Key, tuple[str, Entry, Reference]]]:
        """Each key that changes in one state, with its new text and the cause."""
        for one in found:
            entry = self._entry(one)
            if not entry or one.is_pinned or one.unpinnable or self._names_its_verifier(one):
                continue
            if one.role == "image":
                yield ("container", "image"), (self._image(one.name), entry, one)
            elif one.role == "draft":
                yield ("serve", DRAFT), (entry.resolved, entry, one)
            else:
                yield _REVISION if one.role == "model" else _TOKENIZER, (entry.resolved, entry, one)
            # Another repository's tokenizer would otherwise be looked for at the model's commit.
            for other in found if one.role == "model" else ():
                if other.role == "tokenizer" and not self._entry(other) and other.revision == one.revision:
                    yield _TOKENIZER, (one.revision, entry, other)

    def _names_its_verifier(self, reference: Reference) -> bool:
        """Served by itself, such a draft makes vLLM load another repository, at the same revision."""
        config = self._config_file(reference) if reference.role == "model" else None
        return config is not None and "speculators_config" in as_mapping(config.text)

    def _config_file(self, reference: Reference) -> SourceFile | None:
        entry, path = self._entry(reference), f"{folder_for(reference)}/config.json"
        if not entry or "config.json" not in entry.files:
            return None
        return self._context.files.get(path) or self._context.files.setdefault(
            path, self._context.source.read(path)
        )

    def _config(self, found: Sequence[Reference]) -> ModelConfig | None:
        """The locked files, where no switch chooses between models."""
        files: dict[str, ModelFiles] = {}
        for role in "model", "draft":
            named = {(one.name, one.revision): one for one in found if one.role == role}
            for one in named.values() if len(named) == 1 else ():
                if (
                    not one.unpinnable
                    and not self._names_its_verifier(one)
                    and (file := self._config_file(one))
                ):
                    files[role] = ModelFiles(file, folder_for(one), one.at)
        model = files.get("model")
        return model and ModelConfig(model.file, None, model.at, model.folder, files.get("draft"))


def _pinned_setting(
    launch: Launch, key: _Key, changes: Mapping[State, Mapping[_Key, tuple[str, Entry, Reference]]]
) -> Setting:
    """The setting, with a case for each state that no simpler one is right for."""
    old = getattr(launch, key[0]).get(key[1]) or Setting(key[1], (), ())
    cases: list[Case] = []
    edits = []
    for state, changed in changes.items():
        case = case_in(old.cases, state)
        value = case and case.value
        if key in changed:
            text, entry, cause = changed[key]
            data: Any = (
                (as_mapping(value.data) if value else {}) | {"revision": text} if key[1] == DRAFT else text
            )
            words = to_words(key[1], data, lambda _: None) if key[0] == "serve" else ()
            value = Value(data, to_parts(data), words, value.at if value else cause.at)
            edits.append(Edit(key, "set", data, entry.at or cause.at, value.at))
        simpler = case_in(cases, state)
        if (value and value.parts) != (simpler and simpler.value and simpler.value.parts):
            cases.insert(0, Case(state, value))
    # The spec's own edits come last, since a problem with the setting is shown at the last.
    return Setting(key[1], tuple(cases), (edits[0], *old.edits))


def report_floating(launches: Iterable[Launch], report: Report) -> None:
    for launch in launches:
        for one in references(launch):
            if not one.is_pinned:
                message = f"the {one.role} {one} is not pinned, so a later start may get another"
                report.add(Rule.FLOATING_REFERENCE.problem(message, one.at, hint=_hint(one, launch)), launch)


def _hint(reference: Reference, launch: Launch) -> str:
    locked = (resolved for role, name, resolved in launch.locked if (role, name) == reference[:2])
    commit, reason = next(locked, ""), reference.unknown or reference.unpinnable
    if commit:
        reason = reason or "vLLM would look for the same commit in the model that it drafts for"
        return f"{reason}; download it at {commit}, and name that folder"
    return f"no lock can pin it, since {reason}" if reason else "run launchspec lock"
