"""A bundle from the first release, which every later one has to read. Never write it anew."""

from pathlib import Path

from release_project import bundle

ARCHIVE = Path(__file__).with_name("format-1.tar.gz")

SPEC = """\
kind: launch
name: old
vars: {WORDS: [a, b]}
env: {TOKEN: {$expand: "${TOKEN}"}}
serve: {model: m, speculative-config: {method: mtp, num_speculative_tokens: 2}}
switches:
  PROBE: {choices: [1, 2], sets: env.LEVEL, also: {env: {LAYERS: 2}}}
"""


def test_it_verifies(project):
    assert project.run("verify", ARCHIVE)[:2] == (0, "verified 4 files of all 1, no commit\nnot signed\n")


def test_it_means_what_its_spec_means_today(project):
    project.generate(SPEC)
    assert project.run("diff", ARCHIVE, bundle(project, "--allow-dirty"), "--exit-code").code == 0
    project.generate(SPEC.replace("LAYERS: 2", "LAYERS: 3"))
    report = project.run("diff", ARCHIVE, bundle(project, "--allow-dirty")).out
    assert "  env.LAYERS while PROBE is on: 2 -> 3\n" in report
