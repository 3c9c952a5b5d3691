"""The table of the kinds of document, but for the layers, which are resolved together into launches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from launchspec.load.documents import Document
from launchspec.render._kinds import kernels as kernel_files
from launchspec.render._kinds import trace as trace_files
from launchspec.render._kinds import warmup as warmup_files
from launchspec.render.output import Output
from launchspec.resolve._kinds import bundle, kernels, trace, warmup
from launchspec.resolve.context import Context

T = TypeVar("T")


class Kind(NamedTuple, Generic[T]):
    """A kind whose documents each resolve to a thing of their own."""

    field: str  # of Project
    resolve: Callable[[Sequence[Document], Context], Mapping[str, T]]
    render: Callable[[Mapping[str, T]], Iterable[Output]] | None
    names_launches: bool  # it is then resolved after them, and otherwise before, so that they can name it


KINDS: dict[str, Kind[Any]] = {
    "kernels": Kind("kernels", kernels.resolve_all, kernel_files.render_all, names_launches=False),
    "warmup": Kind("warmup", warmup.resolve_all, warmup_files.render_all, names_launches=False),
    "trace": Kind("traces", trace.resolve_all, trace_files.render_all, names_launches=True),
    "bundle": Kind("bundles", bundle.resolve_all, None, names_launches=True),
}
