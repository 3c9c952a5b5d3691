"""Run the deployment checks, once for all the launches that share the settings that they read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from launchspec.base.memo import Memo
from launchspec.base.problems import Position, Problem, Report
from launchspec.pipeline.check.certainty import may_add_resources
from launchspec.pipeline.check.deployment import (
    adapter_rank,
    bad_model_file,
    chat_template,
    container_gpus,
    debugging_left_on,
    empty_api_key,
    file_not_mounted,
    image_for_other_gpu,
    loopback_address,
    misplaced_override,
    missing_parts,
    path_arguments,
    pod_options,
    probe_ends_start,
    repeated_command,
    shared_memory,
    stock_vllm,
    too_few_gpus,
    tool_parser,
    unreachable_port,
    unscaled_kv_cache,
    unwritable_home,
    volumes,
    wrong_runner,
)
from launchspec.pipeline.check.deployment.default_values import DefaultValues, Read, json_object
from launchspec.pipeline.check.deployment.readable_files import FileReader
from launchspec.pipeline.check.deployment.starts import Placed, Starts
from launchspec.pipeline.check.subject import Abilities, Subject
from launchspec.pipeline.resolve.launch.model import Launch, ModelConfig, Target
from launchspec.pipeline.resolve.launch.nodes import DERIVED
from launchspec.pipeline.resolve.launch.serve_flags import SectionValues, ServeFlags
from launchspec.pipeline.resolve.launch.target_options import adds

# The settings that any check reads. The first two decide `ServeFlags.headless`.
_FLAGS = frozenset({"headless", "api-server-count"}).union(
    adapter_rank.FLAGS,
    chat_template.FLAGS,
    container_gpus.FLAGS,
    empty_api_key.FLAGS,
    loopback_address.FLAGS,
    misplaced_override.FLAGS,
    missing_parts.FLAGS,
    path_arguments.FLAGS,
    probe_ends_start.FLAGS,
    repeated_command.FLAGS,
    shared_memory.FLAGS,
    too_few_gpus.FLAGS,
    tool_parser.FLAGS,
    unreachable_port.FLAGS,
    unscaled_kv_cache.FLAGS,
    unwritable_home.FLAGS,
    wrong_runner.FLAGS,
)
VARIABLES = frozenset[str]().union(
    container_gpus.VARIABLES,
    debugging_left_on.VARIABLES,
    empty_api_key.VARIABLES,
    loopback_address.VARIABLES,
    missing_parts.VARIABLES,
    shared_memory.VARIABLES,
    stock_vllm.VARIABLES,
    too_few_gpus.VARIABLES,
    unwritable_home.VARIABLES,
)
_KEYS = frozenset[str]().union(
    container_gpus.KEYS,
    file_not_mounted.KEYS,
    loopback_address.KEYS,
    missing_parts.KEYS,
    probe_ends_start.KEYS,
    repeated_command.KEYS,
    shared_memory.KEYS,
    stock_vllm.KEYS,
    unreachable_port.KEYS,
    unwritable_home.KEYS,
    volumes.KEYS,
)
# Some check reports the lack of each of these, so lint must keep one that its file also reads itself.
LOOKED_FOR = loopback_address.VARIABLES | missing_parts.VARIABLES | unwritable_home.VARIABLES
_FILE_FLAGS = frozenset(path_arguments.ADAPTER_FLAGS)


def check_deployments(subject: Subject, report: Report) -> None:
    starts = Starts(subject.abilities, _FLAGS, VARIABLES, _KEYS)
    general = Memo(partial(_problems, starts, FileReader(subject)))
    of_release, of_network = (
        Memo(partial(_release_problems, starts)),
        Memo(partial(_network_problems, starts)),
    )
    launches = subject.project.launches.values()
    paired = {name for one in launches if one.pairs_with for name in (one.name, one.pairs_with.name)}
    clusters: dict[str, list[tuple[Launch, DefaultValues]]] = {}
    for launch in launches:
        starts_something = launch.serve or launch.env or launch.node or launch.container
        if not starts_something or not (start := starts.default_values(launch)):
            continue
        inputs = launch.model_config, launch.targets
        report.extend(general(start, bool(launch.serve), *inputs, bool(launch.cache)), launch)
        report.extend(of_release(start, *inputs), launch)
        if launch.node or loopback_address.may_apply(start):
            is_ranked = any(layer.kind == DERIVED for layer in launch.layers)
            is_prefill = loopback_address.is_prefill([launch.name])
            roles = is_ranked, is_prefill, launch.name in paired, bool(launch.node)
            report.extend(of_network(start, launch.targets, *roles), launch)
        if launch.node:
            clusters.setdefault(launch.name, []).append((launch, start))
    for nodes in clusters.values():
        report.extend(too_few_gpus.check_ray_cluster([start for _, start in nodes]), nodes[0][0])


def check_on_release(
    launches: Sequence[Launch], abilities: Callable[[str], Abilities], report: Report
) -> None:
    """Run only the deployment checks whose result changes with the release, for `upgrade`."""
    starts = Starts(abilities, _FLAGS, VARIABLES, _KEYS)
    of_release = Memo(partial(_release_problems, starts))
    for launch in launches:
        if start := starts.default_values(launch):
            report.extend(of_release(start, launch.model_config, launch.targets), launch)


def check_files(start: DefaultValues, read: Read, read_path: Read, at: Position | None) -> list[Problem]:
    """Run the checks that read files. `at` names the model, and is None if its files are unknown."""
    serve, catalog = start.serve, start.catalog
    return [
        *bad_model_file.check_files_parse(serve, read, read_path, at),
        *(chat_template.check_chat_template(serve, read, at, catalog) if at else ()),
        *misplaced_override.check_override_levels(serve, read, start.written.get("hf-overrides")),
        *adapter_rank.check_adapter_ranks(start, read_path),
        *_check_by_name(serve, read),
    ]


def _problems(
    starts: Starts,
    files: FileReader,
    start: DefaultValues,
    has_arguments: bool,
    config: ModelConfig | None,
    targets: tuple[Target, ...],
    has_cache: bool,
) -> list[Problem]:
    problems = [*debugging_left_on.check_debugging(start.env), *empty_api_key.check_api_key(start)]
    problems += repeated_command.check_arguments(start)
    if not has_arguments:
        return problems
    problems += too_few_gpus.check_machine(start)
    auto_tools = start.written.get("enable-auto-tool-choice")
    # The parser is not unused if a switch can turn enable-auto-tool-choice on.
    if "tool-call-parser" in start.serve and not (auto_tools and any(c.when for c in auto_tools.cases)):
        problems += tool_parser.check_parser_is_used(start.serve)
    read = partial(files.of_model, config)
    if config or not _FILE_FLAGS.isdisjoint(start.serve):
        problems += check_files(start, read, partial(files.at_path, start), config.at if config else None)
    else:
        problems += _check_by_name(start.serve, read)
    if start.gpu and "image" in start.container:
        is_started = any(starts.abilities(target.name).container != "none" for target in targets)
        problems += image_for_other_gpu.check_image(start, is_started)
    for placed in starts.in_containers(start, targets):
        problems += _container_problems(placed, has_cache)
    return problems


def _check_by_name(serve: ServeFlags, read: Read) -> list[Problem]:
    """Run the checks for which the model's name will do, if its files are missing."""
    return [*wrong_runner.check_runner(serve, read), *unscaled_kv_cache.check_cache_scales(serve, read)]


def _container_problems(placed: Placed, has_cache: bool) -> Iterator[Problem]:
    start, target, is_pod = placed.start, placed.target, placed.is_pod
    yield from unreachable_port.check_ports(start, target, is_pod)
    if is_pod:
        yield from _check_pod_ids(start, target)
    if placed.whole:
        yield from probe_ends_start.check_probes(placed.whole)
        yield from unwritable_home.check_home(placed.whole, placed.has_all_mounts(has_cache))
        yield from shared_memory.check_ranks(placed.whole, auto_fit=is_pod)
    if may_add_resources(target):
        return
    # The target's own `resources` may ask for other GPUs.
    if "/gpu" not in str(target.options.get("resources")):
        yield from container_gpus.check_gpus(start, target.at, auto_fit=is_pod)
    if not is_pod:
        yield from container_gpus.check_ids(start, auto_fit=False)
    yield from file_not_mounted.check_files_are_mounted(start, placed.has_all_mounts(has_cache))


def _release_problems(
    starts: Starts, start: DefaultValues, config: ModelConfig | None, targets: tuple[Target, ...]
) -> list[Problem]:
    if not start.catalog:
        return []
    problems = missing_parts.check_parts(start, json_object(config.file.text) if config else {}, targets)
    for placed in starts.in_containers(start, targets):
        if placed.whole:
            problems += shared_memory.check_offloading(placed.whole, auto_fit=placed.is_pod)
    return problems


def _network_problems(
    starts: Starts,
    start: DefaultValues,
    targets: tuple[Target, ...],
    is_ranked: bool,
    is_prefill: bool,
    is_paired: bool,
    is_node: bool,
) -> list[Problem]:
    """Check the addresses. With `is_ranked` or `is_paired`, the checks of nodes or pairs report some."""
    problems = [] if is_ranked else loopback_address.check_head_address(start)
    contained = {placed.target.name: placed.whole for placed in starts.in_containers(start, targets)}
    for target in targets:
        abilities = starts.abilities(target.name)
        is_outside = abilities.container == "none" or not start.container
        whole = start._replace(container=SectionValues()) if is_outside else contained.get(target.name)
        if not whole or loopback_address.may_set(target):
            continue
        if is_node and "nnodes" not in whole.serve:
            whole = loopback_address.in_group(whole, target.at)
        problems += loopback_address.check_interfaces(whole)
        is_reported = is_paired and "image" in start.container and "network_mode" not in whole.container
        if not is_reported or loopback_address.NIXL_HOST in start.env:
            is_pod = abilities.container == "fitted" and not is_outside
            is_placed = is_pod or abilities.finds_head or bool(target.options.get(loopback_address.SCHEDULED))
            problems += loopback_address.check_nixl_host(whole, target, is_placed, is_prefill)
    return problems


def _check_pod_ids(start: DefaultValues, target: Target) -> list[Problem]:
    if pod_options.sees_host_gpus(target):
        return []
    if limit := pod_options.gpu_limit(target, start.gpu):
        return container_gpus.check_ids(start, True, too_few_gpus.Supply(limit, "the pod gets", target.at))
    asks_otherwise = "/gpu" in str([target.options.get(key) for key in ("resources", "container")])
    is_left_out = not adds(target, "gpus") and "gpus" not in start.container
    return [] if asks_otherwise or is_left_out else container_gpus.check_ids(start, auto_fit=True)
