"""What the runtime reads of vLLM and patches in it, on the oldest, a middle and the newest release."""

import pytest

import dry_vllm
import model_shapes

pytestmark = [pytest.mark.torch, pytest.mark.timeout(1800)]  # the first run builds the environments

SCRIPT = """
    import logging, pathlib, shutil, types
    import torch
    from vllm import envs
    from vllm.model_executor.layers.fused_moe import fused_moe
    from vllm.model_executor.models import registry
    from launchspec_runtime.startup import model_inspection, observer, portable_cache, ranks, recorded
    from launchspec_runtime.warmup.table import parse_table

    torch.cuda.is_initialized = lambda: False
    found = {}
    plain = config("--max-num-seqs", "24", "--max-num-batched-tokens", "4096")
    found["engine"] = observer._describe(types.SimpleNamespace(vllm_config=plain))

    def key_as(user, make_key):
        os.environ.update(HOME=f"/home/{user}", VLLM_API_KEY=user)
        key = make_key()
        os.environ["HOME"] = os.getcwd()
        return key

    found["stock keys"] = [key_as(user, lambda: recorded.digest(envs.compile_factors())) for user in "ab"]
    portable_cache.install()
    assert len({key_as(user, lambda: recorded.digest(envs.compile_factors())) for user in "ab"}) == 1
    found["our keys"] = [key_as(user, lambda: portable_cache.compile_key(plain)) for user in "ab"]
    found["other arguments"] = portable_cache.compile_key(config("--max-num-batched-tokens", "2048"))

    parallel = config("-dp", "4", "-tp", "2")
    parallel.parallel_config.data_parallel_rank_local = 3
    found["place"] = ranks.place_of(types.SimpleNamespace(vllm_config=parallel, local_rank=7))

    folder = pathlib.Path(envs.VLLM_CACHE_ROOT, "modelinfos")
    answers = {path.name: json.loads(path.read_text()) for path in folder.iterdir()}
    inspect, model = registry._run_in_subprocess, registry.ModelRegistry.models["Qwen3MoeForCausalLM"]
    expected = model.inspect_model_cls()
    model_inspection.use_recorded([{"inspection": answers}])
    found["inspections"] = []
    for _ in "recorded", "stale":
        shutil.rmtree(folder, ignore_errors=True)
        calls = []
        registry._run_in_subprocess = lambda function: calls.append(1) or inspect(function)
        assert model.inspect_model_cls().is_text_generation_model == expected.is_text_generation_model
        found["inspections"].append(len(calls))
        for answer in answers.values():
            answer["hash"] = "of another source"

    found["moe"], said = {}, []
    recorded.watch_moe(found["moe"].__setitem__)
    shapes = (8, 256, 64), (8, 64, 128)
    look_up = lambda: fused_moe.try_get_optimal_moe_config(*shapes, 2, None, 16)
    look_up()
    table = {"format": 1, "name": "t", "groups": [], "backends": [], "recorded": {"moe": dict(found["moe"])}}
    tuned = {"16": dict(look_up(), BLOCK_SIZE_M=128)}
    pathlib.Path(fused_moe.get_config_file_name(8, 128, None)).write_text(json.dumps(tuned))
    os.environ["VLLM_TUNED_CONFIG_FOLDER"] = os.getcwd()
    function = fused_moe.get_moe_configs
    while hasattr(function, "__wrapped__"):
        getattr(function, "cache_clear", int)()
        function = function.__wrapped__
    recorded.log.warning = lambda text, *values: said.append(text % values)
    recorded.warn_of_differences([parse_table(json.dumps(table), "t")])
    found["tuned"] = look_up()["BLOCK_SIZE_M"], look_up() and said[:]
    found["recorded moe"] = table["recorded"]["moe"]

    from torch._inductor.runtime.autotune_cache import AutotuneCache
    from vllm.compilation import backends
    from vllm.config.utils import Range

    aot = {name: True for name in backends.CompilerManager.__init__.__code__.co_varnames if "aot" in name}
    manager, asked = backends.CompilerManager(plain.compilation_config, **aot), []
    listed = {"graph_handle": ("graph_0", "/an/old/place/graph_0"), "cache_key": "k"}
    pathlib.Path("vllm_compile_cache.py").write_text(repr({((1, 8), 0, manager.compiler.name): listed}))
    pathlib.Path("graph_0").write_text("cut sho")
    manager.initialize_cache(os.getcwd())
    read = torch._inductor.CompiledArtifact.load
    torch._inductor.CompiledArtifact.load = lambda path, **more: asked.append(path) or read(path=path, **more)
    graphs = [manager.load(None, [], 0, Range(1, 8)) for _ in range(2)]
    found["moved"] = graphs, [os.path.relpath(path) for path in asked], said[1:]

    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")
    tuning = AutotuneCache.create({}, "/an/old/place/ab/cabc.py", "hash")
    found["tuning"] = os.path.relpath(tuning.local_cache[1])
    print(json.dumps(found))
"""
CAPTURE = """
    import gc, importlib.util, types, weakref
    from launchspec_runtime.startup import garbage_collection

    is_first = importlib.util.find_spec("vllm.v1.worker.gpu_model_runner")
    module = importlib.import_module(f"vllm.v1.worker.gpu{'_' if is_first else '.'}model_runner")

    class Cycle:
        def __init__(self):
            self.itself = self

    runner, found = object.__new__(module.GPUModelRunner), {}
    worker = types.SimpleNamespace(model_runner=runner, compile_or_warm_up_model=lambda: gc.unfreeze())
    garbage_collection.freeze_heap(worker)
    old, functions_of_gc = Cycle(), dict(vars(gc))
    with runner._freeze_gc() if is_first else module.freeze_gc_for_cudagraph_capture():
        old, young = weakref.ref(old), weakref.ref(Cycle())
        gc.collect()
        found["in capture"] = gc.isenabled(), old() is None, young() is None
    found["after"] = gc.isenabled(), old() is None, vars(gc) == functions_of_gc
    worker.compile_or_warm_up_model()
    found["frozen"] = gc.get_freeze_count() > 10 * len(gc.get_objects())
    print(json.dumps(found))
"""
PROCESSES = """
    from launchspec_runtime.startup import arguments, ranks

    found = {}
    for words in (
        "", "--distributed-executor-backend mp", "-tp 4", "--tensor_parallel_size=2 -pp 2", "-dp 2",
        "-dp 4 -tp 2 -dpl 2", "-dp 2 -dpn 1", "-tp 8 -pp 2 --nnodes 2", "-tp 8 -pp 2 -n 2 -r 1 --headless",
        "-dp 4 -tp 4 --nnodes 2 --node-rank 1 --headless", "--config serve.yaml",
    ):
        open("serve.yaml", "w").write("tensor_parallel_size: 2")
        real = config(*words.split()).parallel_config
        engines = real.data_parallel_size_local * (real.node_rank_within_dp == 0)
        workers = real.local_world_size * (real.distributed_executor_backend == "mp")
        found[words] = ranks.expected_processes(arguments.read(words.split())), (engines, workers)
    print(json.dumps(found))
"""
PASSES = """
    import contextlib, pathlib, types
    import torch, vllm
    from vllm.config import CUDAGraphMode
    from launchspec_runtime.startup import eager_passes

    reports, held = [], [0]
    eager_passes.watch(reports.append)
    from vllm.v1.worker.gpu import cudagraph_utils as graphs

    torch.cuda.memory_allocated = lambda: held[0]
    plain = config()
    sizes = [graphs.BatchExecutionDescriptor(CUDAGraphMode.PIECEWISE, n, None) for n in (32, 16, 8)]
    choose = lambda: graphs.descs_to_warm(sizes, plain.compilation_config, 64)
    found = {"stock": len(choose())}
    for more in 5, 0, 1:
        graphs.CudaGraphManager._warmup_for_capture(None, lambda _: held.append(held.pop() + more))
    with eager_passes.skipping():
        found |= {"safe": reports, "ours": len(choose())}
    facts = [{eager_passes.FACT: eager_passes.start_key(plain)}]
    starts = "", "--distributed-executor-backend mp", "--max-num-seqs 9", "--dtype half", "-dp 2"
    found["skipped"] = [eager_passes.are_skipped(config(*words.split()), facts) for words in starts]
    package = pathlib.Path(vllm.__file__).parent
    readers = (path for path in package.rglob("*.py") if eager_passes._SWITCH.encode() in path.read_bytes())
    names = (".".join(path.relative_to(package.parent).with_suffix("").parts) for path in readers)
    found["readers"] = sorted(name for name in names if not eager_passes._reads_switch(name))
    print(json.dumps(found))
"""
# The sampler of vLLM's first model runner, which later releases lack.
FIRST_RUNNER = """
    import functools, types
    import torch
    from vllm.v1.sample.sampler import Sampler
    from launchspec_runtime.startup import compiled_functions, observer, recorded
    from launchspec_runtime.warmup import progress
    from launchspec_runtime.warmup.table import parse_table

    found = {}
    worker = types.SimpleNamespace(model_runner=types.SimpleNamespace(device="cpu"), vllm_config=config())
    # Dynamo needs these to be different functions, which on the stand-in GPU they are not.
    for module in torch.accelerator, torch.cuda:
        for name in "current_stream", "synchronize", "current_device", "current_device_index":
            setattr(module, name, functools.partial(getattr(module, name)))
    events = []
    observer.install(events.append)
    progress.enter("traffic")
    torch.compiler.set_stance(force_backend="eager")

    @torch.inference_mode()
    def compiled_by_requests():
        events.clear()
        for batch in 1, 2, 37:
            Sampler.gather_logprobs(torch.randn(batch, 151936), 5, torch.ones(batch, dtype=torch.int64))
        return [event["function"] for event in events]

    found["cold"] = compiled_by_requests()
    torch._dynamo.reset()
    facts = {"vllm": recorded.version_of("vllm"), "torch-compiled": [*found["cold"], "of_a_later_runtime"]}
    table = {"format": 1, "name": "t", "groups": [], "backends": [], "recorded": facts}
    compiled_functions.warm(worker, [parse_table(json.dumps(table), "t")])
    found["warm"] = compiled_by_requests()
    print(json.dumps(found))
"""


@pytest.fixture(scope="module", params=dry_vllm.RELEASES)
def found(request, module_project):
    return dry_vllm.run(request.param, module_project(), model_shapes.qwen3_30b(2), SCRIPT)


def test_the_traffic_learns_the_resolved_settings(found):
    expected = {"sequences": 24, "step_tokens": 4096, "vocabulary": 151936, "pooling": False}
    assert found["engine"]["settings"] == expected
    assert found["engine"]["versions"]["vllm"] in dry_vllm.RELEASES


def test_the_compile_key_is_the_same_for_another_user_and_api_key(found):
    first, second = found["our keys"]
    assert first == second
    assert len(first) > 100
    if found["engine"]["versions"]["vllm"] in dry_vllm.RELEASES[:2]:
        assert found["stock keys"][0] != found["stock keys"][1]


def test_the_compile_key_tells_changed_arguments(found):
    changed = {
        name for name, value in found["other arguments"].items() if found["our keys"][0][name] != value
    }
    assert changed == {"the arguments or the model"}


def test_data_parallel_ranks_count_as_workers_of_the_machine(found):
    assert found["place"] == [7, 8]


def test_a_recorded_inspection_spares_the_subprocess_until_the_models_source_changes(found):
    assert found["inspections"] == [0, 1]


def test_another_moe_config_is_used_and_said_once(found):
    assert found["recorded moe"] == {"E=8,N=128": "default"}
    block, (warning,) = found["tuned"]
    assert block == 128
    assert "t was recorded with the MoE config default, and E=8,N=128 has tuned" in warning


def test_a_moved_graph_is_read_from_its_new_place_and_a_damaged_one_is_skipped_once(found):
    graphs, asked, (line,) = found["moved"]
    assert (graphs, asked) == ([None, None], ["graph_0", "graph_0"])
    assert line.startswith("launchspec: a cached graph is skipped, since it is damaged")


def test_inductor_keeps_its_tuning_in_the_present_folder(found):
    assert found["tuning"].startswith("inductor/ab/")


@pytest.fixture(scope="module", params=dry_vllm.RELEASES[:2])
def first_runner(request, module_project):
    return dry_vllm.run(request.param, module_project(), model_shapes.qwen3_30b(2), FIRST_RUNNER)


@pytest.mark.parametrize("release", dry_vllm.RELEASES)
def test_imports_stay_frozen_through_a_capture_in_which_nothing_old_is_collected(project, release):
    found = dry_vllm.run(release, project, model_shapes.qwen3_30b(2), CAPTURE)
    assert found == {"in capture": [False, False, True], "after": [True, True, True], "frozen": True}


@pytest.mark.parametrize("release", dry_vllm.RELEASES)
def test_the_command_line_foretells_the_processes_that_vllm_starts(project, release):
    found = dry_vllm.run(release, project, model_shapes.qwen3_30b(2), PROCESSES)
    assert {words: pair for words, pair in found.items() if pair[0] != pair[1]} == {}
    assert found["-tp 4"][0] == [1, 4]


def test_eager_passes_are_skipped_only_in_the_recorded_start_and_one_that_keeps_memory_is_unsafe(project):
    assert dry_vllm.run(dry_vllm.RELEASES[-1], project, model_shapes.qwen3_30b(2), PASSES) == {
        "stock": 3,
        "ours": 1,
        "safe": [True, False],
        "skipped": [True, True, False, False, False],
        "readers": ["vllm.envs", "vllm.v1.worker.gpu.cudagraph_warmup"],
    }


def test_after_warmup_no_request_for_logprobs_waits_for_torch_compile(first_runner):
    assert set(first_runner["cold"]) == {"batched_count_greater_than"}
    assert first_runner["warm"] == []
