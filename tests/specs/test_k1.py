"""The six K1 files, against a plain statement of what their launcher expects."""

import itertools
import shutil
import subprocess

import pytest

import shells
from shells import every_shell

NODROP = (
    '{"method":"dspark","num_speculative_tokens":5,'
    '"num_speculative_tokens_per_batch_size":[[1,2,5],[3,4,4]],"disable_eagle_block_drop":true}'
)
BASES = {"D-kv6": "D-cal1-kv6.env", "D-kv6-async": "D-kv6-async-process-nap-lazy.env"}
VARIANTS = {"1m-k1mem": ("1048576", ""), "pack": (None, "3"), "pack-1m": ("1048576", "3")}
# switch: default, a value that turns it on, its words
SWITCHES = {
    "K1_KV_PAIR": (None, "1", "VLLM_DSV41_KV_PAIR={}"),
    "K1_DROP_MTP": ("1", "1", "VLLM_DSV41_DROP_MTP_BUFFER={}"),
    "K1_TF_TRANSIENT": ("1", "1", "VLLM_EXL3_TF_PROMPT_TRANSIENT={}"),
    "K1_TF_ALIAS": ("1", "1", "VLLM_EXL3_TF_PROMPT_ALIAS={}"),
    "K1_INDEXER_FACTOR": ("4", "2", "VLLM_INDEXER_PREFILL_BUFFER_FACTOR={}"),
    "K1_MEMPROBE": ("", "/root/.cache/run-1", "VLLM_DSV41_MEMPROBE={} VLLM_DSV41_MEMPROBE_LAYERS=2,14,20"),
    "K1_NODROP": ("", "1", ""),
    "K1_KV_BYTES": ("6442450944", "1610612736", ""),
}
TAKEN = ["OVERLAYS", "EXTRA_DOCKER_ARGS", "EXP_DOCKER_ENV"]
NAMES = [*TAKEN, "LABEL", "MAX_LEN_OVERRIDE", "KV_BYTES_OVERRIDE", "SPEC_OVERRIDE", *SWITCHES]


def combinations():
    """Every switch on or off, and then each one unset with all others on, off and unset."""
    states = [("", on) for _, on, _ in SWITCHES.values()]
    rows = [dict(zip(SWITCHES, row, strict=True)) for row in itertools.product(*states)]
    return [
        {},
        *rows,
        *({k: v for k, v in row.items() if k != name} for row in (rows[0], rows[-1]) for name in SWITCHES),
    ]


def expected(base, staged, label, variant, given):
    length, pair = VARIANTS[variant]
    values = {
        name: given.get(name, pair if default is None else default)
        for name, (default, _, _) in SWITCHES.items()
    }
    words = [SWITCHES[name][2].format(value) for name, value in values.items() if value and SWITCHES[name][2]]
    variables = values | {
        "OVERLAYS": " ".join(base["OVERLAYS"].split() + staged),
        "EXTRA_DOCKER_ARGS": base["EXTRA_DOCKER_ARGS"],
        "EXP_DOCKER_ENV": " ".join([base["EXP_DOCKER_ENV"], *words]),
        "LABEL": label,
        "MAX_LEN_OVERRIDE": length,
        "KV_BYTES_OVERRIDE": values["K1_KV_BYTES"],
        "SPEC_OVERRIDE": NODROP if values["K1_NODROP"] else None,
    }
    return {name: value for name, value in variables.items() if value is not None}


def source_each(path, rows, shell):
    script = f'show() {{\n. "$1"\n{shells.dump(NAMES)}\nprintf "\\n"\n}}\n'
    script += "\n".join(f'({"".join(f"{k}={v}; " for k, v in row.items())}show "$1")' for row in rows)
    done = shells.run(script, shell, arguments=[path])
    assert done.returncode == 0, done.stderr[-2000:]
    return [shells.pairs(line) for line in done.stdout.splitlines()]


@pytest.fixture
def launches(repo):
    return repo / "generated/launch"


@pytest.fixture
def copy(project, repo):
    shutil.copytree(repo / "specs/k1", project.root / "specs")
    return project


@pytest.mark.slow
@every_shell(["bash -eu", "dash"])
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("stem", BASES)
def test_every_combination_of_switches(repo, launches, stem, variant, shell):
    base = shells.source(repo / "specs/k1" / BASES[stem], TAKEN).variables
    staged = (repo / "specs/k1/staged.txt").read_text().split()
    label, rows = f"{stem}-{variant}", combinations()
    assert "$HOME" in base["EXTRA_DOCKER_ARGS"]
    wanted = [expected(base, staged, label, variant, row) for row in rows]
    assert source_each(launches / f"{label}.env", rows, shell) == wanted


@pytest.mark.slow
def test_on_the_real_bases_it_equals_the_real_file(copy, shared_data):
    real = shared_data / "launch/env/dsv41--D-kv6-async-pack.env"
    for name in BASES.values():
        copy.write(f"specs/{name}", (shared_data / f"launch/env/dsv41--{name}").read_bytes())
    own = shells.source(copy.root / "specs" / BASES["D-kv6-async"], TAKEN).variables["OVERLAYS"].split()
    staged = shells.source(real, TAKEN).variables["OVERLAYS"].split()[len(own) :]
    copy.write("specs/staged.txt", " ".join(staged))
    spec = copy.read("specs/k1.yaml").replace("{$file: staged.txt}", "{$command: [cat, staged.txt]}")
    copy.write("specs/k1.yaml", spec)
    result = copy.run("generate", "--allow-commands")
    assert (result.code, result.err) == (0, "")
    ours, rows = copy.root / "generated/launch/D-kv6-async-pack.env", combinations()
    # The real file leaves this one switch unset.
    found, wanted = (
        [row | {"K1_KV_BYTES": ""} for row in source_each(path, rows, "bash")] for path in (ours, real)
    )
    assert len(staged) == 13
    assert found == wanted


@every_shell()
def test_a_plain_start_is_silent_and_exports_nothing(launches, shell):
    result = shells.source(launches / "D-kv6-pack.env", ["SPEC_OVERRIDE"], shell, before="SPEC_OVERRIDE=mine")
    assert result == (0, {"SPEC_OVERRIDE": "mine"}, {}, "")


@every_shell(["bash", "dash", "busybox"])
@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("K1_KV_PAIR", "2", "1 or 3"),
        ("K1_DROP_MTP", "0", "1, or empty for off"),
        ("K1_INDEXER_FACTOR", "4 X=1", "a whole number"),
        ("K1_KV_BYTES", "6GiB", "a whole number"),
        ("K1_MEMPROBE", "/root/.cache/a b", "whitespace"),
        *(
            ("K1_MEMPROBE", path, "directly in /root/.cache/")
            for path in (
                "/tmp/x",
                "/root/.cache/",
                "/root/.cache/a/b",
                "/root/.cache/..",
                "/root/.cache/a\nb",
            )
        ),
    ],
)
def test_a_bad_value_is_refused_and_sets_nothing(launches, shell, name, value, reason):
    result = shells.source(launches / "D-kv6-pack.env", NAMES, shell, {name: value})
    assert (result.status, result.variables) == (1, {name: value})
    assert name in result.err
    assert reason in result.err


@every_shell()
def test_warnings_do_not_stop_the_start(launches, shell):
    before = "K1_KV_PAIRS=1 K1_TF_TRANSIENT= NOTE='x\nK1_INSIDE=1'"
    result = shells.source(launches / "D-kv6-pack.env", shell=shell, before=before)
    assert result.status == 0
    assert result.err.splitlines() == [
        "launchspec: K1_TF_TRANSIENT= (default: 1)",
        "launchspec: warning: K1_TF_ALIAS needs K1_TF_TRANSIENT, which is off",
        "launchspec: warning: K1_KV_PAIRS is set, but is no switch of this launch",
    ]


def test_a_second_launch_in_one_shell_warns(launches):
    first = f". {launches}/D-kv6-pack.env"
    assert shells.source(launches / "D-kv6-pack.env", before=first).err == ""
    assert (
        "D-kv6-pack was already sourced" in shells.source(launches / "D-kv6-1m-k1mem.env", before=first).err
    )


def test_headers_differ_and_switches_have_comments(launches):
    texts = {variant: (launches / f"D-kv6-{variant}.env").read_text() for variant in VARIANTS}
    assert ["remote worker" in text for text in texts.values()] == [True, False, True]
    assert all(f"\n# {name} (default: " in text for name in SWITCHES for text in texts.values())


def test_committed_shell_passes_shellcheck(launches):
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not installed")
    files = [path for path in launches.iterdir() if "# shellcheck " in path.read_text()]
    done = subprocess.run(["shellcheck", *files], capture_output=True, text=True)
    assert len(files) >= 6
    assert done.returncode == 0, done.stdout


def test_a_base_that_sets_the_indexer_factor_is_refused(copy):
    base = copy.read("specs/D-cal1-kv6.env").replace(
        "capacity", "capacity VLLM_INDEXER_PREFILL_BUFFER_FACTOR=8"
    )
    copy.write("specs/D-cal1-kv6.env", base)
    result = copy.run("generate")
    assert result.code == 2
    assert "belongs to the switch K1_INDEXER_FACTOR" in result.err
    assert "specs/D-cal1-kv6.env:4:" in result.err
    assert "and 2 more" in result.err


def test_a_base_as_people_edit_it(copy):
    lines = [
        "\ufeffexport OVERLAYS='a=b  c=d'  # staged",
        "",
        "  EXTRA_DOCKER_ARGS=--ipc=host",
        'EXP_DOCKER_ENV="A=1"',
        'EXP_DOCKER_ENV="$EXP_DOCKER_ENV B=2"',
        "STAMP=$(date)",
        "MAX_LEN_OVERRIDE=5",
    ]
    copy.write("specs/D-cal1-kv6.env", "\r\n".join(lines).encode())
    assert copy.run("generate").err == ""
    result = shells.source(copy.root / "generated/launch/D-kv6-pack.env", [*NAMES, "STAMP"])
    assert result.variables["OVERLAYS"].startswith("a=b c=d patches/")
    assert result.variables["EXP_DOCKER_ENV"].startswith("A=1 B=2 VLLM_DSV41_KV_PAIR=3 ")
    assert not result.exported
    assert not result.variables.keys() & {"STAMP", "MAX_LEN_OVERRIDE"}
