"""The models and images that a launch names, in each state of its switches."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, Literal, NamedTuple

from launchspec.base.late_text import Late
from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import to_parts
from launchspec.pipeline.resolve.launch.evaluate import bind
from launchspec.pipeline.resolve.launch.model import Case, Condition, Launch, Setting, Value

# A switch that is on, with its value where that is known.
State = tuple[Condition, ...]
Role = Literal["model", "tokenizer", "draft", "adapter", "image"]

DRAFT = "speculative-config"
KEYS = (
    "model", "revision", "tokenizer", "tokenizer-revision", "hf-config-path", "config", DRAFT, "spec-model",
    "spec-method", "lora-modules", "default-mm-loras",
)  # fmt: skip
IS_COMMIT = re.compile(r"[0-9a-f]{40}").fullmatch

_IS_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII).fullmatch
WITH_IMAGES = "kubernetes", "lws", "compose"
_MAX_STATES = 1024
_LATE = "it is known only at start"


class Reference(NamedTuple):
    """A name that the hub or a registry resolves, and may resolve otherwise tomorrow."""

    role: Role
    name: str
    revision: str  # empty for an image, whose name has it
    at: Position
    revision_at: Position | None = None
    unknown: str = ""  # why it cannot be looked up
    unpinnable: str = ""  # why vLLM cannot be told what it was resolved to

    @property
    def is_pinned(self) -> bool:
        return "@sha256:" in self.name if self.role == "image" else bool(IS_COMMIT(self.revision))

    def __str__(self) -> str:
        return self.name if self.revision in ("", "main") else f"{self.name} at {self.revision}"


def references(launch: Launch) -> list[Reference]:
    """Each reference once, though several states may have it."""
    found = [one for state in states(launch) for one in in_state(launch, state)]
    for target in launch.targets:
        names = _images(target.options) if target.name in WITH_IMAGES else ()
        found += (Reference("image", name, "", _place_of(name, launch) or target.at) for name in names)
    return list(dict.fromkeys(found))


def _images(options: Any) -> list[str]:
    names = []

    def note(name: str) -> str:
        names.append(name)
        return name

    with_images(options, note)
    return names


def with_images(data: Any, change: Callable[[str], str]) -> Any:
    """A target's options, with the image of each further container changed."""
    if isinstance(data, list):
        return [with_images(item, change) for item in data]
    if not isinstance(data, dict):
        return data
    changed = {
        key: item if key in ("labels", "annotations", "selector", "data") else with_images(item, change)
        for key, item in data.items()
    }
    is_pulled = isinstance(data.get("image"), str) and not _is_local_image(data)
    return changed | {"image": change(data["image"])} if is_pulled else changed


def _is_local_image(keys: Mapping[str, Any]) -> bool:
    policy = keys.get("pull_policy") or keys.get("imagePullPolicy")
    return "build" in keys or str(policy).lower() in ("never", "build")


def _place_of(image: str, launch: Launch) -> Position | None:
    edits = (edit for layer in launch.layers[::-1] for edit in layer.edits if edit.path[0] == "targets")
    for at in (edit.key_at for edit in edits if image in str(edit.data)):
        found = at.file.text.find(image, at._replace(column=1).offset)
        return at if found < 0 else at.file.at_offset(found, len(image))
    return None


def deciding(launch: Launch) -> dict[tuple[str, str], Setting]:
    """The settings that hold names and revisions."""
    settings = {("serve", key): launch.serve[key] for key in KEYS if key in launch.serve}
    return settings | (
        {("container", "image"): launch.container["image"]} if "image" in launch.container else {}
    )


def states(launch: Launch) -> list[State]:
    """Each state of the switches that those settings tell apart, from the simplest on."""
    values: dict[str, dict[str | None, None]] = {}
    for setting in deciding(launch).values() if launch.switches else ():
        for name, equals in (condition for case in setting.cases for condition in case.when):
            values.setdefault(name, {None: None})[equals] = None
        for switch in filter(None, (launch.switches.get(variable.name) for variable in setting.variables())):
            known = filter(None, (switch.default, *switch.guard.choices))
            values.setdefault(switch.name, {None: None}).update(dict.fromkeys(known))
    options = [[(), *((Condition(name, one),) for one in values[name])] for name in sorted(values)]
    if math.prod(map(len, options)) > _MAX_STATES:
        message = f"the switches that choose models and images have more than {_MAX_STATES:,} combinations"
        raise Rule.PAST_LIMIT.error(message, launch.at, hint="make one of them an axis of a matrix")
    found = [sum(picks, ()) for picks in product(*options)]
    return sorted(found, key=lambda state: (len(state), sum(one.equals is not None for one in state)))


def case_in(cases: tuple[Case, ...] | list[Case], state: State) -> Case | None:
    on = dict(state)
    holding = (c for c in cases if all(name in on and equals in (None, on[name]) for name, equals in c.when))
    return next(holding, None)


def in_state(launch: Launch, state: State) -> list[Reference]:
    """The references while these switches are on. A state that a switch's choices rule out has none."""
    if any(equals is None and launch.switches[name].guard.choices for name, equals in state):
        return []
    on = dict(state)
    known = {name: text for name in launch.switches if (text := on.get(name, "")) is not None}
    values: dict[str, Value] = {}
    for (_, key), setting in deciding(launch).items():
        if (case := case_in(setting.cases, state)) and case.value:
            try:
                values[key] = bind(case.value, known)
            except SpecError:
                return []
    found = [one for one in _on_hub(values) if one.name and not one.name.startswith(("/", ".", "~"))]
    if (draft := launch.serve.get(DRAFT)) and any(edit.path[2:] == ("model",) for edit in draft.edits):
        at = draft.position("model"), draft.position("revision")
        found = [
            one._replace(at=at[0], revision_at=one.revision_at and at[1]) if one.role == "draft" else one
            for one in found
        ]
    if (scope := launch.env.get("VLLM_USE_MODELSCOPE")) and _may_be_on(scope):
        found = [one._replace(unknown="it comes from ModelScope") for one in found]
    keys = {key: setting.fixed and setting.fixed.data for key, setting in launch.container.items()}
    if (image := values.get("image")) and not _is_local_image(keys):
        found.append(
            Reference("image", image.text, "", image.at, unknown=_LATE * isinstance(image.data, Late))
        )
    return found


def _may_be_on(setting: Setting) -> bool:
    return any(case.value and case.value.text.lower() not in ("", "0", "false") for case in setting.cases)


def _on_hub(values: Mapping[str, Value]) -> Iterator[Reference]:
    model, revision, tokenizer = values.get("model"), values.get("revision"), values.get("tokenizer")
    # vLLM gives the model's revision to these too, and a --config file may name any of them.
    shared = values.get("hf-config-path")
    if "config" in values:
        obstacle = "its --config file may name another revision or tokenizer"
    else:
        is_other = model and shared and shared.text != model.text and not shared.text.startswith(("/", "."))
        obstacle = "vLLM would look for the same commit in hf-config-path" if is_other else ""
    if model:
        yield _reference("model", model.data, model, revision and revision.data, revision, obstacle)
    own = values.get("tokenizer-revision")
    if model and (own or (tokenizer and tokenizer.text != model.text)):
        name, revision = tokenizer or model, own or revision
        yield _reference("tokenizer", name.data, name, revision and revision.data, revision, obstacle)
    yield from _drafts(values, obstacle if "config" in values else "")
    for value in filter(None, map(values.get, ("lora-modules", "default-mm-loras"))):
        for path in _adapters(value):
            yield _reference("adapter", path, value, None, None, "vLLM takes no revision for an adapter")


def _drafts(values: Mapping[str, Value], obstacle: str) -> Iterator[Reference]:
    given = values.get(DRAFT)
    settings = as_mapping(given.data) if given else {}
    place = given or values.get("spec-model") or values.get("spec-method")
    name = values["spec-model"].data if "spec-model" in values else settings.get("model")
    method = values["spec-method"].text if "spec-method" in values else str(settings.get("method"))
    if place and given and not settings:
        yield _reference("draft", given.data, place, None, None, obstacle)
    elif place and name and ("/" in str(name) or isinstance(name, Late)):
        yield _reference("draft", name, place, settings.get("revision"), given, obstacle)
    # Its weights are in the model's repository, but vLLM loads them at the draft's own revision.
    elif place and not name and "model" in values and ("mtp" in method or method == "dspark"):
        yield _reference(
            "draft", values["model"].data, values["model"], settings.get("revision"), given, obstacle
        )


def _adapters(value: Value) -> Iterator[Any]:
    if isinstance(value.data, dict) and "path" not in value.data:
        yield from value.data.values()
    for item in value.data if isinstance(value.data, list) else [value.data]:
        text = "".join(map(str, to_parts(item)))
        if path := as_mapping(item).get("path"):
            yield path
        elif not text.startswith("{") and (path := text.rpartition("=")[2]):
            yield Late((path,)) if isinstance(item, Late) else path


def as_mapping(data: Any) -> dict[str, Any]:
    """A JSON flag's keys, also where the spec has them as text."""
    with contextlib.suppress(ValueError, RecursionError):
        data = json.loads(data) if isinstance(data, str) else data
    return data if isinstance(data, dict) else {}


def _reference(
    role: Role, name: Any, place: Value, revision: Any, revision_place: Value | None, obstacle: str
) -> Reference:
    text, wanted = ("".join(map(str, to_parts(one))) for one in (name, revision or "main"))
    if isinstance(name, Late) or isinstance(revision, Late):
        unknown = _LATE
    else:
        unknown = "" if _IS_REPOSITORY(text) else "it is no plain name on the hub"
    at = revision_place.at if revision and revision_place else None
    return Reference(role, text, wanted, place.at, at, unknown, obstacle)
