"""Read and check `pairs-with`, which names the other half of a prefill/decode pair."""

from __future__ import annotations

from collections.abc import Collection

from launchspec.base.problems import Report, suggest
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.model import Launch, Partner
from launchspec.pipeline.resolve.layers.merge import Section


def read(section: Section) -> Partner | None:
    """Return the partner. Its name is a template that is not yet evaluated."""
    entry = section.entries.get("launch")
    return Partner(entry.data, entry.at) if entry else None


def check_partners(launches: Collection[Launch], report: Report) -> None:
    """Report each launch whose partner is unknown, or is the launch itself."""
    names = frozenset(launch.name for launch in launches)
    for launch in launches:
        if not (partner := launch.pairs_with):
            continue
        if partner.name == launch.name:
            hint = "name the other half; where a base gives this to both, write pairs-with: null in one"
            report.add(
                Rule.BAD_VALUE.problem("a launch cannot pair with itself", partner.at, hint=hint), launch
            )
        elif partner.name not in names:
            message, hint = f'unknown launch "{partner.name[:200]}"', suggest(partner.name, names)
            report.add(Rule.UNKNOWN_NAME.problem(message, partner.at, hint=hint), launch)
