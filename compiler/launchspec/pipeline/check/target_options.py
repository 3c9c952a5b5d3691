"""Check that the options of a launch's targets suit the launch.

Rules: unknown-mapped-flag, no-restart, runtime-omitted.
"""

from __future__ import annotations

from launchspec.base.problems import Report, did_you_mean
from launchspec.base.rules import Rule
from launchspec.catalog.store import load_catalog
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.launch.runtime_settings import RUNTIME_FLAGS, TABLE_VARIABLES
from launchspec.pipeline.resolve.launch.target_options import Omissions, mapped_flags


def check_maps(subject: Subject, report: Report) -> None:
    """Warn of a typo in `map`: a name that is not a flag, and is close to one that the launch has."""
    for launch in subject.launches:
        for target in launch.targets:
            if "map" not in target.options or not subject.abilities(target.name).packs:
                continue
            catalog = launch.vllm.catalog if launch.vllm else load_catalog()
            for name, flag in mapped_flags(target).items():
                known = flag in launch.serve or flag in catalog.flags
                if not known and (hint := did_you_mean(flag, launch.serve)):
                    message = f"map names {target.options['map'][name]}, but this launch has no such flag"
                    report.add(Rule.UNKNOWN_MAPPED_FLAG.problem(message, target.at, hint=hint), launch)


def check_restart_policies(subject: Subject, report: Report) -> None:
    for launch in subject.project.launches.values():
        policy = launch.container["restart"].fixed if "restart" in launch.container else None
        for target in launch.targets if launch.serve else ():
            service = target.options.get("service")
            if isinstance(service, dict) and service.get("Restart") == "on-failure":
                at, hint = target.at, "leave Restart out: the default is always"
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


def check_runtime_is_kept(subject: Subject, report: Report) -> None:
    """Refuse a launch if every target omits a setting that its pins or warmup need. One target is enough."""
    for launch in subject.project.launches.values():
        for section, key in _runtime_settings(launch) if launch.needs_runtime and launch.targets else ():
            if all(Omissions(target).has(section, key) for target in launch.targets):
                message = f"every target omits {section}.{key}, so vLLM may start without its pins and warmup"
                places = getattr(launch, section)[key].at, launch.targets[0].at
                hint = f"add a target that includes {section}"
                report.add(Rule.RUNTIME_OMITTED.problem(message, *places, hint=hint), launch)
                break


def _runtime_settings(launch: Launch) -> list[tuple[str, str]]:
    flags = [
        ("serve", flag)
        for flag, name in RUNTIME_FLAGS.items()
        if flag in launch.serve and (value := launch.serve[flag].fixed) and value.data == name
    ]
    return [*flags, *(("env", name) for name in TABLE_VARIABLES if name in launch.env)]
