"""The base class of the built-in targets' writers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from launchspec.base.problems import Report
from launchspec.pipeline.render.nodes import NodeGroup, NodeGroups
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.templating.layout import Layout
from launchspec.pipeline.render.templating.templates import Templates
from launchspec.pipeline.resolve.launch.model import Launch, Target


class RenderContext(NamedTuple):
    """The state that all writers of one run share."""

    templates: Templates
    tables: Sequence[Output]  # the kernel and warmup files, for a target that embeds a copy
    # By namespace and name, to find two launches that would overwrite each other in a cluster.
    cluster_names: dict[tuple[str, str], Launch]
    groups: NodeGroups
    report: Report  # for warnings


class BaseWriter(ABC):
    """One target with one set of options. It lives for one run, so it may cache what launches share."""

    sections: Collection[str]  # the sections of a launch that the target supports

    def __init__(self, target: Target, context: RenderContext) -> None:
        self._target = target
        self._context = context
        self._layout = Layout(target, context.templates)

    @abstractmethod
    def render(self, launch: Launch) -> Iterator[Output]:
        """Yield the files of a launch. The caller has removed the keys that the target omits."""

    def _group(self, launch: Launch) -> NodeGroup:
        return self._context.groups.of(launch, self._target)
