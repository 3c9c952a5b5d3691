"""The base class of the built-in targets' writers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

from launchspec.base.problems import Report
from launchspec.base.source import Source
from launchspec.pipeline.render.nodes import NodeGroup
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.templating.templates import Layout, Templates
from launchspec.pipeline.resolve.launch.model import Launch, Target


class RenderContext:
    """The state that all writers of one run share."""

    def __init__(
        self, launches: Iterable[Launch], source: Source, report: Report, tables: Sequence[Output]
    ) -> None:
        self.templates = Templates(source)
        self.report = report  # for warnings
        self.tables = tables  # the kernel and warmup files, for a target that embeds a copy
        # By namespace and name, to find two launches that would overwrite each other in a cluster.
        self.cluster_names: dict[tuple[str, str], Launch] = {}
        nodes: dict[str, list[Launch]] = {}
        for launch in launches:
            if launch.node:
                nodes.setdefault(launch.name, []).append(launch)
        # By the names of a launch and a target. Each is built on first use.
        self.node_group = cache(lambda launch, target: NodeGroup(nodes.get(launch, []), target))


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
        """Return the launch's nodes. Launches without any share one empty group."""
        return self._context.node_group(launch.name if launch.node else "", self._target.name)
