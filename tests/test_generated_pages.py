"""The pages of the manual that come from the parser, the rules and the schemas are up to date."""

import pytest

from generated_pages import PAGES
from launchspec.base.rules import RULES


@pytest.mark.parametrize("path", PAGES)
def test_the_page_is_what_the_code_gives(repo, path):
    assert (repo / path).read_text() == PAGES[path](), "run: make docs"


def test_the_schema_command_lists_every_rule(project):
    page = project.run("schema", "--format", "rules").out
    assert [name for name in RULES if f"| `{name}` |" not in page] == []
