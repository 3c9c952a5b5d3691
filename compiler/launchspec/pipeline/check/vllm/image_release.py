"""vLLM's official images: which release a tag names."""

from __future__ import annotations

from launchspec.base.late_text import text_by_default
from launchspec.catalog.images import is_official, tagged_release
from launchspec.pipeline.resolve.launch.model import Setting, Value


def images_of(setting: Setting) -> list[tuple[Value, str]]:
    """Each official image that `container.image` can be, with its release."""
    images = ((case.value, text_by_default(case.value.parts)) for case in setting.cases if case.value)
    return [
        (image, release) for image, text in images if is_official(text) and (release := tagged_release(text))
    ]
