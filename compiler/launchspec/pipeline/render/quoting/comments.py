"""Format users' text as `#` comments that the text cannot break out of."""

from __future__ import annotations

from functools import lru_cache

from launchspec.pipeline.render.output import HEADER

# Control characters, and the marks that reorder text on screen or that YAML refuses.
_UNPRINTABLE = dict.fromkeys(
    (*range(32), *range(127, 160), *range(0x202A, 0x202F), *range(0x2066, 0x206A), 0xFEFF, 0xFFFE, 0xFFFF),
    " ",
) | dict.fromkeys(range(0xD800, 0xE000), "?")


def comment(text: str, indent: str = "") -> str:
    lines = []
    for line in text.splitlines():
        line = (line if line.isprintable() else line.translate(_UNPRINTABLE)).rstrip()
        # systemd would join the next line to this one, and shellcheck would obey a directive.
        if line.endswith("\\"):
            line += " ."
        mark = "##" if line.lstrip().startswith("shellcheck") else "#"
        lines.append(f"{mark} {indent}{line}" if line else "#")
    return "\n".join(lines)


@lru_cache(maxsize=256)
def header(spec: str) -> str:
    """Return the header line that marks a file as generated from this spec."""
    return comment(f"{HEADER} from {spec}. Edit the spec, not this file.")
