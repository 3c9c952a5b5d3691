"""Whether the options of a launch's targets fit the launch."""

from __future__ import annotations

from launchspec._rules import Rule
from launchspec.catalog import load_catalog
from launchspec.check._subject import Subject
from launchspec.diagnostics import Report, did_you_mean
from launchspec.resolve._launch.model import Launch
from launchspec.resolve._launch.tables import RUNTIME_FLAGS, TABLE_VARIABLES
from launchspec.resolve._launch.target_options import Omissions, mapped_flags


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
    for launch in subject.project.launches.values():
        if launch.needs_runtime:
            check_runtime_is_kept(launch, report)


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
