"""vLLM's official images: which release a tag names."""

from __future__ import annotations

import re

from launchspec.catalog.model import Catalog
from launchspec.catalog.store import built_in
from launchspec.pipeline.resolve.launch.model import Setting, Value

# From any registry. The release is followed by a build such as -cu129, by a digest, or by nothing.
TAGGED = re.compile(
    r"(?P<name>(?<![\w.])(?<!\w-)vllm/vllm-openai[\w-]*:v)(?P<release>\d+\.\d+\.\d+)(?![\w.])"
)


def tagged_release(image: Value) -> str | None:
    """The release that an official image has, with start-time variables at their defaults."""
    text = "".join(part if isinstance(part, str) else part.default_text or "?" for part in image.parts)
    match = TAGGED.search(text)
    return match["release"] if match else None


def is_built_in(catalog: Catalog) -> bool:
    history = built_in()
    return catalog.release in history.releases and history.catalog(catalog.release) is catalog


def images_of(setting: Setting) -> list[tuple[Value, str]]:
    """Each official image that `container.image` can be, with its release."""
    images = (case.value for case in setting.cases if case.value)
    return [(image, release) for image in images if (release := tagged_release(image))]
