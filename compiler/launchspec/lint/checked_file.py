"""One file's checked starts, which `--fix` can check again with other text."""

from __future__ import annotations

from collections.abc import Sequence

from launchspec.base.problems import Report, SourceFile
from launchspec.lint.checks import LintOptions, check_file
from launchspec.lint.entry_points import check_other_commands
from launchspec.scan.detect import find_starts
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.uses import Uses


class CheckedFile:
    """One file's checked starts, and its problems."""

    def __init__(self, search: Search, users: Sequence[FoundStart], options: LintOptions) -> None:
        """`users` are the starts that name this file with --config. It is checked against their images."""
        self.search, self.file, self.users, self.options = search, search.file, users, options
        if users:
            releases = {(user.image and user.image.by_default, user.reinstalled): user for user in users}
            search.starts = [
                start._replace(image=user.image, reinstalled=user.reinstalled)
                for user in releases.values()
                for start in search.starts
            ]
        report = Report()
        self.checked = check_file(search, options, report)
        report.extend(check_other_commands(search, options))
        self.included = self.file.included
        self.problems = [*report.problems, *search.problems]

    def drop_documents(self) -> None:
        """Free the file's YAML, which is most of a run's memory. Each pod keeps only what names it."""

        def light(start: FoundStart) -> FoundStart:
            return start._replace(pod=start.pod.outline()) if start.pod else start

        self.search.documents = ()
        self.search.starts = list(map(light, self.search.starts))
        self.checked = [one._replace(start=light(one.start)) for one in self.checked]
        for one in self.checked:
            one.layer.start = one.start

    def drop_launches(self) -> None:
        """Keep only what the report needs."""
        self.checked = [one._replace(launch=None, findings=[]) for one in self.checked]
        for one in self.checked:
            one.layer.edits, one.layer.spots = [], {}
        self.search.starts = [one.start for one in self.checked]

    def with_uses(self, text: str) -> CheckedFile:
        """Check the file as if it had this text, and record the other uses of its words and variables."""
        search = find_starts(
            SourceFile(self.file.name, text), bool(self.users), Uses(), self.search.repository
        )
        return CheckedFile(search, self.users, self.options)
