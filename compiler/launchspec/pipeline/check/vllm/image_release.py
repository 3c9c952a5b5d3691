"""Rule image-release: the official image's tag names another release than `vllm` does."""

from __future__ import annotations

from launchspec.base.late_text import text_by_default
from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.catalog.images import is_official, tagged_release
from launchspec.catalog.store import built_in, is_built_in
from launchspec.pipeline.resolve.launch.model import Setting, Value, Vllm


def images_of(setting: Setting) -> list[tuple[Value, str]]:
    """Return each official image that `container.image` can be, with its release."""
    images = ((value, text_by_default(value.parts)) for value in setting.values)
    return [(value, tag) for value, text in images if is_official(text) and (tag := tagged_release(text))]


def other_releases(image: Setting, vllm: Vllm) -> list[tuple[Problem, Vllm | None]]:
    """Return a warning for each tag that names another release, and that release if it has a catalog."""
    history, found = built_in(), []
    for value, release in images_of(image) if is_built_in(vllm.catalog) else ():
        if release != vllm.release:
            message = f"the image has vLLM {release}, but the launch is checked against {vllm.release}"
            warning = Rule.IMAGE_RELEASE.problem(message, value.at, vllm.at, hint="name one release in both")
            is_known = release in history.releases
            other = vllm._replace(release=release, catalog=history.catalog(release)) if is_known else None
            found.append((warning, other))
    return found
