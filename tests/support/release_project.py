"""A committed project with pins and warmup, for the tests of bundles and diffs."""

import os
import subprocess

LAUNCHES = """\
kind: base
name: qwen
vllm: 0.25.0
vars: {OVERLAYS: {$file: words.txt}}
serve:
  model: Qwen/Qwen3-8B
  revision: b968826d
  speculative-config: {method: mtp, num_speculative_tokens: 2}
---
kind: launch
name: plain
base: qwen
---
kind: launch
name: pinned
base: qwen
kernels: {model: qwen}
warmup: [short]
"""

TABLES = """\
kind: kernels
name: recorded
defaults: {num_stages: 3, num_ctas: 1}
devices:
  cuda:sm90:
    fla: 0.5.2
    triton: 3.6.0
    models:
      qwen:
        kernels:
          l2norm_fwd_kernel:
            - {key: [128, 1], kwargs: {BT: 16}, num_warps: 4}
            - {key: [128, 2], kwargs: {BT: 32}, num_warps: 8}
      other:
        kernels:
          l2norm_fwd_kernel:
            - {key: [128, 1], kwargs: {BT: 64}, num_warps: 4}
---
kind: warmup
name: short
groups:
  prefill:
    adapter: sparse_mla.prefill_metadata
    axes: {tokens: 8, default_window: 128, prefills: [1, 2], decodes: 0}
---
kind: warmup
name: unused
groups:
  prefill:
    adapter: sparse_mla.prefill_metadata
    axes: {tokens: 4, default_window: 64, prefills: 1, decodes: 1}
"""

COMMIT_TIME = 1_750_000_000


def isolate_git(monkeypatch):
    """From the configuration of whoever runs the tests, and from a hook's repository."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    for role in "AUTHOR", "COMMITTER":
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
        monkeypatch.setenv(f"GIT_{role}_DATE", f"{COMMIT_TIME} +0000")


def shell(folder, *argv, **options):
    done = subprocess.run(list(map(str, argv)), cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def generate(project, *options):
    result = project.run("generate", *options)
    assert result.code == 0, result.err


def commit(project, *options):
    generate(project, *options)
    if not (project.root / ".git").exists():
        shell(project.root, "git", "init", "-qb", "main")
    shell(project.root, "git", "add", "-A")
    shell(project.root, "git", "commit", "-qm", "Change", "--allow-empty")
    return shell(project.root, "git", "rev-parse", "HEAD").strip()


def start(project):
    project.write("specs/a.yaml", LAUNCHES)
    project.write("specs/tables.yaml", TABLES)
    project.write("specs/words.txt", "core net\n")
    project.write("specs/release.yaml", "kind: bundle\nname: prod\nversion: 1.0\n")
    project.write(".gitignore", "/*.tar.gz\n")
    commit(project)
    return project


def edit(project, path, old, new):
    text = project.read(path)
    assert old in text
    project.write(path, text.replace(old, new).encode())


def bundle(project, *options, to="b.tar.gz"):
    result = project.run("bundle", "-o", to, *options)
    assert result.code == 0, result.out + result.err
    return project.root / to


def unpack(archive, into):
    """With the system's tar. Returns the bundle's own folder."""
    into.mkdir(parents=True)
    shell(into, "tar", "-xzf", archive)
    (top,) = into.iterdir()
    return top
