"""`launchspec.check.launches` as released. Its checks are in the table of checks now."""

from __future__ import annotations

from collections.abc import Iterable

from launchspec.check._subject import Subject
from launchspec.check._targets import check_maps
from launchspec.check._variables import check_variables
from launchspec.diagnostics import Report
from launchspec.load.source import Folder
from launchspec.render.targets._table import abilities_of
from launchspec.resolve._launch.model import Launch
from launchspec.resolve._project import Project


def check_launches(launches: Iterable[Launch], report: Report) -> None:
    subject = Subject(Project(Folder(""), {}, {}, {}, {}, {}, {}, ()), list(launches), (), abilities_of)
    check_maps(subject, report)
    check_variables(subject, report)
