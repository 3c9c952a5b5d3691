import ast
import re

from launchspec.base.rules import Rule


def test_each_check_module_names_the_rules_that_it_reports(repo):
    """A search for a rule's name, as a user sees it, then leads to its check."""
    named, missing = set(), []
    for path in (repo / "compiler/launchspec/pipeline/check").rglob("*.py"):
        source = path.read_text()
        rules = {str(Rule[name]) for name in re.findall(r"\bRule\.([A-Z_]+)\.(?:problem|error)\(", source)}
        rules |= {str(Rule[name]) for name in re.findall(r"\brule ?= ?Rule\.([A-Z_]+)", source)}
        words = set(re.findall(r"[a-z-]+", ast.get_docstring(ast.parse(source))))
        missing += [(path.name, rule) for rule in rules - words]
        named |= rules
    assert len(named) > 40
    assert missing == []
