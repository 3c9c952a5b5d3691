"""The `script` target: a POSIX shell script that starts vLLM, and honours switches."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.quoting.comments import comment, header
from launchspec.pipeline.render.shell_script import Script, setup_block, start_statements
from launchspec.pipeline.render.templating.layout import Layout
from launchspec.pipeline.render.templating.templates import Templates
from launchspec.pipeline.resolve.launch.model import Launch, Target


class Writer:
    holds = ("env", "serve")

    def __init__(self, target: Target, templates: Templates) -> None:
        self._target = target
        self._layout = Layout(target, templates)
        self._script = Script(templates)

    def render(self, launch: Launch) -> Iterator[Output]:
        target = self._target
        start = start_statements(target, ("vllm", "serve"), launch.serve.values())
        blocks = self._script.blocks(launch, start, launch.env.values())
        # In that block, so that it also reaches a user's copy of the template.
        blocks["checks"] = setup_block(target) + blocks["checks"]
        output = self._layout.output(
            f"{launch.stem}.sh",
            launch,
            header(launch.spec),
            doc=comment(launch.doc),
            shell=target.options.get("shell", "/bin/sh"),
            **blocks,
        )
        yield output._replace(executable=True)
