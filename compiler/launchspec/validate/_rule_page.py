"""The table of rules as a Markdown page."""

from __future__ import annotations

from launchspec._rules import Group, Rule

_INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from compiler/launchspec/_rules.py. Edit that, not this page. -->

Every error and warning ends with the name of its rule, which `--format json` gives as `rule`. A name never
changes.

```yaml
kind: launch
name: with-plugin
vllm: 0.25.0
serve: {model: Qwen/Qwen3-8B, reasoning-parser: from_my_plugin}
allow: [unknown-parser]
```

`allow` silences a finding, whether it is an error or a warning. It cannot silence a malformed spec or a
command's problem. It goes in any layer, adds up over the layers, and holds for each launch that has that
layer; `allow: null` starts again from none. A finding that compares nodes is silenced by any one of them,
and a finding about kernel choices by the project document. For a fork's own flags and variables,
[`extra-flags` and `extra-env`](vllm.md) are narrower: they let through only the names that you list.

With [`--strict`](commands.md), a command fails on a warning as it does on an error, and writes nothing.
"""


def rule_page() -> str:
    lines = [_INTRODUCTION]
    for group in Group:
        lines += f"## {group.value}", "", "| rule | level | meaning |", "| --- | --- | --- |"
        lines += (f"| `{rule}` | {rule.severity} | {rule.summary} |" for rule in Rule if rule.group is group)
        lines.append("")
    return "\n".join(lines)
