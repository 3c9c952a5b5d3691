"""What an image's name says of the vLLM in it."""

from __future__ import annotations

import re

_OFFICIAL = re.compile(r"(?:^|/)vllm/vllm-openai(?:-[a-z0-9_]+)?(?:[:@]|$)")
_NO_SERVER = re.compile(
    r"router|proxy|operator|controller|sidecar|gateway|exporter|bench|sim|client|-ui|omni"
)
_TAG = re.compile(r"v?(0\.\d+\.\d+)(?:\.post\d+)?(?:[-_](?!rc|dev)[\w.-]+)?")


def _name_and_tag(image: str) -> tuple[str, str]:
    name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    return name.lower(), tag


def is_official(image: str) -> bool:
    """Whether it is vLLM's own, from any registry. Its entrypoint is the server."""
    return bool(_OFFICIAL.search(image))


def may_serve(image: str) -> bool:
    name = _name_and_tag(image)[0]
    return bool(re.search(r"vllm|^llm-d(-(cuda|rocm|xpu|cpu|aws|dev))*$", name)) and not _NO_SERVER.search(
        name
    )


def is_latest(image: str) -> bool:
    return is_official(image) and "@" not in image and _name_and_tag(image)[1].split("-")[0] in ("", "latest")


def tagged_release(image: str) -> str | None:
    """The version in the tag of an image that is named after vLLM."""
    name, tag = _name_and_tag(image)
    found = _TAG.fullmatch(tag) if "vllm" in name else None
    return found[1] if found else None
