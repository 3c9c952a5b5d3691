"""`cache` in every target, as the real readers of its files see it."""

import pytest

import kube_cluster
import launch_consumers as start
from launch_samples import expand, generate, refuse, spec

SERVE, IMAGE = {"model": "m"}, {"image": "none"}
PARTS = {
    "VLLM_CACHE_ROOT": "vllm",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
    "DG_JIT_CACHE_DIR": "deep_gemm",
    "TILELANG_CACHE_DIR": "tilelang",
    "HUMMING_CACHE_DIR": "humming",
    "QUACK_CACHE_DIR": "quack",
    "TVM_FFI_CACHE_DIR": "tvm_ffi",
    "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR": "flash_attention",
    "TORCH_EXTENSIONS_DIR": "torch_extensions",
    "CUDA_CACHE_PATH": "cuda",
}
ON_HOST = [("env", "env", start.sourced), ("script", "sh", start.script), ("systemd", "service", start.unit)]
IN_DOCKER = [
    ("compose", "compose.yaml", start.compose, None),
    ("docker-run", "docker.sh", start.docker_run, {"command": ["docker", "create"]}),
]


def points_into(env, folder):
    return {name: env.get(name) for name in PARTS} == {
        name: f"{folder}/{part}" for name, part in PARTS.items()
    }


def binds(started):
    return sorted(bind.removesuffix(":rw") for bind in started.details["HostConfig"]["Binds"] or ())


@pytest.mark.services
@pytest.mark.parametrize(("target", "suffix", "reader"), ON_HOST)
@pytest.mark.parametrize("is_late", [False, True])
def test_a_host_target_creates_the_folder(project, target, suffix, reader, is_late):
    folder = project.root / "it's $a 100%/cache"
    cache = {"path": expand("${SCRATCH}/cache")} if is_late else f"{folder}/"
    started = reader(
        generate(project, suffix, target, serve=SERVE, cache=cache), {"SCRATCH": str(folder.parent)}
    )
    assert points_into(started.env, folder)
    assert folder.is_dir()
    assert started.argv == ["vllm", "serve", "m"]


@pytest.mark.services
def test_a_folder_that_cannot_be_created_does_not_stop_a_script(project):
    started = start.script(generate(project, "sh", "script", serve=SERVE, cache="/dev/null/cache"))
    assert "mkdir" in started.details


@pytest.mark.services
def test_systemd_makes_a_folder_under_var_cache_for_its_user(project):
    file = generate(project, "service", "systemd", serve=SERVE, cache="/var/cache/vllm/a")
    assert "CacheDirectory: vllm/a" in start.unit_dump(file)


def test_a_launch_keeps_its_own_folder_for_an_optional_compiler(project):
    file = generate(project, "env", "env", serve=SERVE, cache="/c", env={"TILELANG_CACHE_DIR": "/mine"})
    assert [path in file.read_text() for path in ("/mine", "/c/tilelang", "/c/quack")] == [True, False, True]


def test_a_slurm_job_creates_it_on_each_node(project):
    file = generate(project, "sbatch", "slurm", serve=SERVE, cache=str(project.root / "c"))
    assert points_into(start.script(file, shell="bash").env, project.root / "c")
    assert (project.root / "c").is_dir()


@pytest.mark.services
@pytest.mark.parametrize(("target", "suffix", "reader", "options"), IN_DOCKER)
@pytest.mark.parametrize(
    ("cache", "volumes", "expected"),
    [
        ("/c/v", [], ["/c/v:/c/v"]),
        ({"path": "/c/v", "volume": "kept"}, [], ["kept:/c/v"]),
        ({"path": expand("${AT:-/x}/v")}, [], ["/c/v:/c/v"]),
        ("/c/v", ["/data:/c"], ["/data:/c"]),
        ("/c/v", ["/data:/c:ro"], ["/c/v:/c/v", "/data:/c:ro"]),
        ("/c/v", ["/data:/c/vv"], ["/c/v:/c/v", "/data:/c/vv"]),
    ],
)
def test_a_container_mounts_it_unless_it_does_so_itself(
    project, target, suffix, reader, options, cache, volumes, expected
):
    container = IMAGE | ({"volumes": volumes} if volumes else {})
    started = reader(
        generate(project, suffix, target, options, serve=SERVE, container=container, cache=cache),
        {"AT": "/c"},
    )
    assert points_into(started.env, "/c/v")
    assert binds(started) == expected


@pytest.mark.services
@pytest.mark.parametrize(("target", "suffix", "reader", "options"), IN_DOCKER)
def test_a_container_gets_the_start_cache_read_only_and_the_runtimes_early_hook(
    project, repo, target, suffix, reader, options
):
    file = generate(
        project, suffix, target, options, serve=SERVE, container=IMAGE, cache={"path": "/c", "start": "s"}
    )
    started = reader(file, {"LAUNCHSPEC_RUNTIME": str(repo / "runtime/launchspec_runtime")})
    assert started.env["LAUNCHSPEC_START_CACHE"] == "/opt/launchspec/cache/s.zip"
    assert [bind.replace("launch/../", "") for bind in binds(started)] == [
        "/c:/c",
        f"{project.root}/generated/cache:/opt/launchspec/cache:ro",
    ]
    site = started.env["PYTHONPATH"].split(":")[1].replace("/opt/launchspec", str(repo))
    assert (repo / site / "sitecustomize.py").is_file()


@pytest.mark.parametrize(("recorded", "has_hook"), [("{vllm: 0.25.0}", True), ("{card: L4}", False)])
def test_without_a_cache_only_a_recorded_engine_changes_a_containers_path(project, recorded, has_hook):
    table = (
        f"{{kind: warmup, name: t, recorded: {recorded}, groups: {{g: {{kernel: 'a:b', axes: {{n: 1}}}}}}}}"
    )
    project.write("specs/t.yaml", table)
    file = generate(project, "compose.yaml", "compose", serve=SERVE, container=IMAGE, warmup=["t"])
    assert ("launchspec_runtime/_site" in file.read_text()) == has_hook


@pytest.mark.parametrize(
    ("target", "suffix", "options", "line"),
    [
        ("docker-env", "docker.env", {"omit": ["serve"]}, "#   --volume /c:/c\n"),
        ("compose-env", "compose.env", {}, "# Keep the cache with the volume /c:/c.\n"),
    ],
)
def test_an_env_file_for_a_container_says_what_to_mount(project, target, suffix, options, line):
    assert line in generate(project, suffix, target, options, serve=SERVE, cache="/c").read_text()


@pytest.mark.services
@pytest.mark.parametrize(
    ("volume", "source"),
    [
        (None, {"hostPath": {"path": "/c", "type": "DirectoryOrCreate"}}),
        ("kept", {"persistentVolumeClaim": {"claimName": "kept"}}),
    ],
)
def test_a_pod_mounts_it(project, volume, source):
    cache = {"path": "/c", "volume": volume}
    started = start.pod(
        kube_cluster.apply(
            generate(project, "kubernetes.yaml", "kubernetes", serve=SERVE, container=IMAGE, cache=cache)
        )
    )
    assert points_into(started.env, "/c")
    (name,) = (m["name"] for m in started.details["containers"][0]["volumeMounts"] if m["mountPath"] == "/c")
    assert {"name": name, **source} in started.details["volumes"]


@pytest.mark.services
def test_bytecode_can_be_asked_for_without_the_runtime(project):
    cache = {"path": str(project.root), "bytecode": True}
    env = start.script(
        generate(project, "sh", "script", serve=SERVE, cache=cache), {"PYTHONDONTWRITEBYTECODE": "1"}
    ).env
    assert (env["PYTHONPYCACHEPREFIX"], env["PYTHONDONTWRITEBYTECODE"]) == (f"{project.root}/bytecode", "")


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ({"cache": "cache"}, "needs the absolute path"),
        ({"cache": "~/cache"}, "needs the absolute path"),
        ({"cache": "/"}, "needs the absolute path"),
        ({"cache": ""}, "needs the absolute path"),
        ({"cache": "/a:b"}, 'cannot hold ":"'),
        ({"cache": {"start": "s"}}, "cache needs a path"),
        ({"cache": {"path": "/c", "start": "../s"}}, "a name has ASCII letters"),
        ({"cache": {"path": "/c", "volume": "./near"}}, "write an absolute path, or a name"),
        ({"cache": "/c", "env": {"TRITON_CACHE_DIR": "/t"}}, "launchspec sets it to reach its cache"),
        ({"cache": "/c", "container": IMAGE | {"volumes": ["a:/c:ro"]}}, "and it is read-only"),
    ],
)
def test_what_cannot_work_is_refused_at_its_line(project, sections, said):
    err = refuse(project, "compose", **{"serve": SERVE, "container": IMAGE} | sections)
    assert said in err
    assert "specs/a.yaml:" in err


def test_a_later_layer_changes_or_removes_it_and_diff_and_explain_show_that(project):
    project.generate("""
        {kind: base, name: b, cache: /c, serve: {model: m}}
        ---
        {kind: launch, name: one, base: b, cache: {volume: v}}
        ---
        {kind: launch, name: two, base: b, cache: null}
    """)
    assert "CACHE" not in project.read("generated/launch/two.env")
    assert project.run("diff", "one", "two").out.endswith(
        '  cache: removed, was {"path": "/c", "volume": "v"}\n'
    )
    assert "base b" in project.run("explain", "one", "cache").out


def test_a_bundle_without_the_start_cache_says_so(project):
    project.generate(spec(serve=SERVE, cache={"path": "/c", "start": "s"}, allow=["floating-reference"]))
    done = project.run("bundle", "-o", "b.tar.gz", "--allow-dirty")
    assert (done.code, "generated/cache/s.zip is missing" in done.err) == (0, True)
    assert project.run("bundle", "-o", "b.tar.gz", "--allow-dirty", "--strict").code == 2


def test_a_recording_for_a_launch_that_the_matrix_lacks_is_refused(project):
    err = project.refuse(
        "{kind: launch, name: 'm{{ n }}', matrix: {n: {1: {}}}, recordings: {m2: {cache: /c}}}"
    )
    assert 'this document makes no launch "m2"' in err
