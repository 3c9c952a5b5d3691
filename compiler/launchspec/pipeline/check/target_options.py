"""Whether the options of a launch's targets fit the launch."""

from __future__ import annotations

from launchspec.base.problems import Report, did_you_mean
from launchspec.base.rules import Rule
from launchspec.catalog.store import load_catalog
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.launch.nodes import ADDRESS_FLAGS, DERIVED
from launchspec.pipeline.resolve.launch.runtime_settings import RUNTIME_FLAGS, TABLE_VARIABLES
from launchspec.pipeline.resolve.launch.serve_flags import by_full_name
from launchspec.pipeline.resolve.launch.target_options import Omissions, mapped_flags


def check_maps(subject: Subject, report: Report) -> None:
    """Warn of a typo in `map`: a name that is no flag, and is near one of the launch's."""
    for launch in subject.launches:
        for target in launch.targets:
            if "map" not in target.options or not subject.abilities(target.name).packs:
                continue
            catalog = launch.vllm.catalog if launch.vllm else load_catalog()
            for name, flag in mapped_flags(target).items():
                known = flag in launch.serve or flag in catalog.flags
                if not known and (hint := did_you_mean(flag, launch.serve)):
                    message = f"map names {target.options['map'][name]}, which is no argument of this launch"
                    report.add(Rule.UNKNOWN_MAPPED_FLAG.problem(message, target.at, hint=hint), launch)


def check_omissions(subject: Subject, report: Report) -> None:
    """What a launch needs, and its targets leave out: its runtime, its head's address or a restart."""
    _check_head_addresses(subject, report)
    for launch in subject.project.launches.values():
        _check_restart(launch, subject, report)
        if launch.needs_runtime:
            check_runtime_is_kept(launch, report)


def _check_head_addresses(subject: Subject, report: Report) -> None:
    groups: dict[str, list[Launch]] = {}
    for launch in subject.project.launches.values():
        if launch.node and any(layer.kind == DERIVED for layer in launch.layers):
            groups.setdefault(launch.name, []).append(launch)
    for nodes in groups.values():
        given = {flag for node in nodes for flag in by_full_name(node.serve)}
        flags = ("master-addr",) if "nnodes" in given else ADDRESS_FLAGS
        told = (subject.abilities(target.name).finds_head for node in nodes for target in node.targets)
        if given.isdisjoint(flags) and not all(told):
            derived = (
                edit.at for node in nodes for one in node.layers if one.kind == DERIVED for edit in one.edits
            )
            at = next(derived, nodes[0].at)
            hint = f"set serve.{flags[0]} to the address of the node with rank 0"
            problem = Rule.NO_HEAD_ADDRESS.problem(
                "these nodes will each look for rank 0 on themselves", at, hint=hint
            )
            if not any(problem.rule in node.allow for node in nodes):
                report.add(problem, nodes[0])


def _check_restart(launch: Launch, subject: Subject, report: Report) -> None:
    policy = launch.container["restart"].fixed if "restart" in launch.container else None
    for target in launch.targets if launch.serve else ():
        service = target.options.get("service")
        if isinstance(service, dict) and service.get("Restart") == "on-failure":
            at, hint = target.at, "leave Restart out, for always"
        elif (
            policy
            and policy.text.startswith("on-failure")
            and subject.abilities(target.name).container == "as-written"
            and not Omissions(target).has("container", "restart")
        ):
            at, hint = policy.at, "write unless-stopped"
        else:
            continue
        message = "vLLM exits with 0 when its engine dies, so on-failure will not start it again"
        report.add(Rule.NO_RESTART.problem(message, at, hint=hint), launch)


def check_runtime_is_kept(launch: Launch, report: Report) -> None:
    """Refuse a launch whose targets all omit a part of its pins or warmup. Two files may share the parts."""
    flags = [
        ("serve", flag)
        for flag, name in RUNTIME_FLAGS.items()
        if flag in launch.serve and (value := launch.serve[flag].fixed) and value.data == name
    ]
    for section, key in (*flags, *(("env", name) for name in TABLE_VARIABLES if name in launch.env)):
        if launch.targets and all(Omissions(target).has(section, key) for target in launch.targets):
            message = f"every target omits {section}.{key}, so vLLM could start without its pins and warmup"
            places = getattr(launch, section)[key].at, launch.targets[0].at
            hint = f"add a target that holds {section}"
            report.add(Rule.RUNTIME_OMITTED.problem(message, *places, hint=hint), launch)
            return
