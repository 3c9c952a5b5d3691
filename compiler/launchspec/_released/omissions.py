"""`launchspec.render.omissions` as released."""

from launchspec.check._targets import check_runtime_is_kept
from launchspec.render._omissions import cannot_hold, omit_hint
from launchspec.render._omissions import without_omitted as held

__all__ = ["cannot_hold", "check_runtime_is_kept", "held", "omit_hint"]
