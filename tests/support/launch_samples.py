"""Launches as data, and text that some reader would like to change."""

import json

from hypothesis import strategies as st

AWKWARD = [
    "", "a b", " lead", "trail ", "a # c", "#c", "it's", '"q"', "'q'", '{"a":1,"b":[2,3]}', "$HOME",
    "${HOME}", "$(id)", "`id`", "$$", "$", "%n", "%%", "100%", "back\\slash", "end\\", "\\n", "\\'",
    '\\"', "\\$x", "\\0101", "a\tb", "a\rb", ";", "*", "~", "a=b", "é☃😀", "\x01\x1b\x7f",
    "\x85\u2028\ufeff\xa0", "no", "y", "null", "1e3", "0o7", "010", "1_000", "12:30", "1.10",
    "2025-01-01", "- x", "k: v", "{{ x }}", "{", "}", "<<", "=",
]  # fmt: skip
LINE_BREAKS = ["a\nb", "a\n", "\n", "a\r\nb", "a\r", "a\\\nb", "a\n# b\n; c", "a\n\n  b \n"]

# A launch's own tables, and nothing else that they need.
TABLES = """
kind: kernels
name: pins
devices:
  cuda:sm90:
    fla: 0.5.2
    models:
      m:
        kernels:
          l2norm_fwd_kernel:
            - {key: [128, 1], dtypes: [bf16], kwargs: {BT: 16}, num_warps: 8, num_stages: 3, num_ctas: 1}
"""


def texts(pieces=AWKWARD):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=4).map("".join)


def expand(text):
    return {"$expand": text}


def spec(name="a", **sections):
    """JSON is YAML, once the characters that YAML keeps out of files are escaped. Each key gets a line."""
    text = json.dumps({"kind": "launch", "name": name, **sections}, ensure_ascii=False, indent=1)
    return "".join(c if c.isprintable() or c == "\n" else f"\\U{ord(c):08x}" for c in text).encode()


def with_tables(project, repo):
    """The sections that give a launch pins and a warmup table."""
    project.write("specs/pins.yaml", TABLES)
    project.write("specs/warm.yaml", (repo / "specs/warmup/sparse-mla.yaml").read_bytes())
    return {"kernels": "pins", "warmup": ["sparse-mla"]}


def generate(project, suffix, target, options=None, name="a", **sections):
    """The file of a launch with one target."""
    project.generate(spec(name, **sections, targets={target: options or {}}))
    return project.root / f"generated/launch/{name}.{suffix}"


def refuse(project, target, options=None, **sections):
    return project.refuse(spec(**sections, targets={target: options or {}}))
