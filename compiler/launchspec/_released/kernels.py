"""`launchspec.resolve.kernels` as released, whose functions also ran the checks."""

from __future__ import annotations

from collections.abc import Sequence

from launchspec.check._kernels.choices import check_set
from launchspec.diagnostics import Report
from launchspec.load.documents import Document
from launchspec.load.tree import Map
from launchspec.resolve._kinds import kernels
from launchspec.resolve._kinds.kernels import key_of, select
from launchspec.resolve._kinds.kernels_model import KernelChoice, KernelSet
from launchspec.resolve.context import Context

__all__ = ["KernelChoice", "KernelSet", "key_of", "resolve_all", "resolve_set", "select"]


def resolve_all(documents: Sequence[Document], context: Context) -> dict[str, KernelSet]:
    sets = kernels.resolve_all(documents, context)
    for document in documents:
        check_set(sets[document.name], document.data, context.report)
    return sets


def resolve_set(data: Map, report: Report) -> KernelSet:
    resolved = kernels.resolve_set(data, report)
    check_set(resolved, data, report)
    return resolved
