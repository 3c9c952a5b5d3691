import json

import pytest

from launchspec.catalog.store import load_catalog, write_history
from lint_runs import lint, pod, problems

OLD, NEW = "vllm:gpu_cache_usage_perc", "vllm:kv_cache_usage_perc"
PINNED = ("--vllm", "0.25.0")


def rules(*expressions):
    """A rule file whose first expression is on line 4."""
    return "groups:\n- name: vllm\n  rules:\n" + "".join(f"  - expr: {one}\n" for one in expressions)


def dashboard(expression, panels=1, indent=1):
    panel = {"description": "x" * 2000, "targets": [{"expr": expression}]}
    return json.dumps({"panels": [panel] * panels}, indent=indent)


def start(release, *flags):
    return pod(f"args: {json.dumps(['m', *flags])}", f"vllm/vllm-openai:{release}")


def severities(report):
    return [problem["severity"] for problem in report["problems"] if "metric" in problem["rule"]]


def lint_folder(project, files, *options):
    for name, text in files.items():
        project.write(f"deploy/{name}", text)
    return project.run("lint", "deploy", *options, "--format", "json").json


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hpa.yaml", f"metric:\n  name: prometheus.googleapis.com|{OLD}|gauge\n"),
        ("policy.tf", f'filter = "metric.type=\\"prometheus.googleapis.com/{OLD}/gauge\\""\n'),
        ("keda.yaml", f'query: |\n  # the cache\n  avg({OLD}{{model="{{{{ .Values.model }}}}"}})\n'),
        ("adapter.yaml", f'rules:\n- seriesQuery: \'{{__name__=~"^{OLD}$"}}\'\n  name: {{as: "{OLD}"}}\n'),
        ("alerts.rules", rules(f"1-{OLD} < 0.1")),
        ("board.json", dashboard(f"1 -\n{OLD}")),
        ("minified.json", dashboard(f"vllm:num_requests_running/{OLD}*100", indent=None)),
        ("map.yaml", f"kind: ConfigMap\ndata:\n  a.json: {json.dumps(dashboard(OLD))}\n"),
        ("watch.sh", f"curl -s http://vllm:8000/metrics | grep '^{OLD}'\n"),
    ],
)
def test_a_removed_metric_is_found_at_its_place_in_any_file(project, name, text):
    (problem,) = lint_folder(project, {name: text}, *PINNED)["problems"]
    assert (problem["rule"], problem["severity"]) == ("unknown-metric", "error")
    assert problem["hint"].startswith(f'use "{NEW}"')
    (at,) = problem["positions"]
    assert text.split("\n")[at["line"] - 1][at["column"] - 1 :].startswith(OLD)


def test_what_is_no_missing_metric_is_not_reported(project):
    values = [
        *("vllm:latest", "x/vllm:v0.8", "vllm:8000", "http://vllm:8000/metrics", "registry/vllm:rocm_build"),
        *("vllm:.*", "vllm:gpu_cache_.*", "vllm:gpu_cache.+", "vllm:num_requests_(running|waiting)"),
        *("vllm:request_${phase}_seconds", "vllm:request_time$suffix", "vllm:time_{{ .Values.x }}"),
        *(f"ray_{OLD}", "vllm:ttft_seconds:p90", "vllm:current_qps", "vllm:deployment_replicas"),
        *("vllm:my_ratio", "vllm:e2e_request_latency_seconds", "rate(vllm:iteration_tokens_total_sum[1m])"),
        *(f"{NEW} or {OLD}", f"max({OLD}{{a=''b''}}) or max({NEW})", "vllm:num_requests_swapped"),
    ]
    text = rules(*(f"'{value}'" for value in values))
    text += f"    description: it was {OLD}\n    vllm:some_key: 1  # {OLD}\n    image: vllm:my_build\n"
    files = {
        "rules.yaml": text,
        "recorded.yaml": "- record: vllm:my_ratio\n- record: vllm:num_requests_swapped\n",
        "build.sh": "docker build -t vllm:my_build .\ngrep vllm:prefix_cache_hit out\n",
        "results.json": json.dumps({"scraped": [OLD]}),
    }
    report = lint_folder(project, files, *PINNED)
    assert [problem["rule"] for problem in report["problems"]] == ["not-understood"]  # x/vllm is an image
    assert [one["file"] for one in report["metrics"]] == ["deploy/rules.yaml"]


@pytest.mark.parametrize(
    ("release", "expression", "severity", "hint"),
    [
        ("0.25.0", "vllm:num_request_waiting", "error", 'did you mean "vllm:num_requests_waiting"?'),
        ("0.25.0", "vllm:plugin_queue_depth", "warning", "pass its name to --extra"),
        ("0.25.0", "rate(vllm:prompt_tokens[1m])", "error", 'exposed as "vllm:prompt_tokens_total"'),
        ("0.25.0", "vllm:num_requests_waiting_total", "warning", 'exposed as "vllm:num_requests_waiting"'),
        ("0.25.0", "vllm:time_per_output_token_seconds_sum", "error", "inter_token_latency_seconds_sum"),
        ("0.25.0", "vllm:avg_prompt_throughput_toks_per_s", "error", "the meaning differs"),
        ("0.25.0", "vllm:gpu_prefix_cache_hit_rate", "warning", "router exports this name too"),
        (
            "0.25.0",
            'vllm:gpu_prefix_cache_hit_rate{model_name="m"}',
            "error",
            '"vllm:prefix_cache_hits_total"',
        ),
        ("0.9.1", 'vllm:gpu_prefix_cache_hit_rate{model_name="m"}', "error", "gpu_prefix_cache_hits_total"),
        ("0.20.0", "vllm:kv_offload_load_bytes_total", "error", "0.24.0"),
        ("0.8.5", NEW, "error", f'use "{OLD}"'),
        ("0.8.5", "vllm:spec_decode_efficiency", "warning", "mean acceptance length"),
        ("0.10.0", OLD, "warning", f'use "{NEW}"'),
    ],
)
def test_a_finding_says_what_to_use(project, release, expression, severity, hint):
    report = lint(project, {"rules.yaml": rules(expression)}, "--vllm", release)
    (problem,) = report["problems"]
    assert (problem["severity"], report["code"]) == (severity, int(severity == "error"))
    assert hint in problem["hint"]


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        ({}, ["warning"]),
        ({"b/pod.yaml": start("v0.25.0")}, ["error"]),
        ({"b/pod.yaml": start("latest")}, ["warning"]),
        ({"b/pod.yaml": start("v0.25.0"), "a/pod.yaml": start("v0.8.5")}, []),
        ({"b/pod.yaml": start("v0.25.0"), "c/pod.yaml": start("v0.8.5")}, ["warning"]),
        ({"b/pod.yaml": start("v0.25.0"), "c/pod.yaml": start("v0.20.0")}, ["error"]),
        ({"a/pod.yaml": start("v0.11.0")}, ["error"]),
        ({"a/pod.yaml": start("v0.11.0", "--show-hidden-metrics-for-version=0.10")}, ["warning"]),
    ],
)
def test_the_release_is_that_of_the_nearest_starts(project, starts, expected):
    assert severities(lint_folder(project, {"a/rules.yaml": rules(OLD), **starts})) == expected


def test_extra_and_allow_accept_a_metric(project):
    files = {"rules.yaml": rules(OLD, "vllm:cpu_cache_usage_perc")}
    assert problems(lint(project, files, *PINNED, "--extra", "vllm:gpu_*")) == [("unknown-metric", 5)]
    assert lint(project, files, *PINNED, "--allow", "unknown-metric")["problems"] == []


def test_an_adapter_gives_autoscalers_a_name(project):
    adapter = f"rules:\n- seriesQuery: {NEW}\n  name:\n    as: {OLD}\n"
    files = {"adapter.yaml": adapter, "hpa.yaml": f"metric:\n  name: {OLD}\n"}
    assert lint(project, files, *PINNED)["problems"] == []


def test_a_catalog_with_no_metrics_does_not_pass(project):
    document = json.loads(write_history([load_catalog("0.25.0")]))
    del document["metrics"]
    project.write("old.json", json.dumps(document).replace("0.25.0", "0.25.0+fork"))
    report = lint(project, {"rules.yaml": rules(OLD)}, "--vllm", "old.json")
    assert problems(report) == [("not-understood", 4)]


@pytest.mark.parametrize("panels", [40, 1100])
def test_a_large_dashboard_is_understood(project, panels):
    board = dashboard(f'{NEW}{{container="vllm"}}', panels)
    config_map = "apiVersion: v1\nkind: ConfigMap\ndata:\n  a.json: |\n    " + board.replace("\n", "\n    ")
    report = lint(project, {"a.json": board, "map.yaml": config_map}, *PINNED)
    assert (report["problems"], report["not_understood"]) == ([], [])
    assert [one["names"] for one in report["metrics"]] == [[NEW], [NEW]]


def test_the_hook_reads_a_dashboard_and_the_summary_counts_it(project):
    project.write("board.json", dashboard(f"{NEW} * vllm:num_requests_running"))
    project.write("config.json", "{}")
    result = project.run("lint", "--known-kinds", "board.json", "config.json", *PINNED)
    assert result.out.strip() == "2 vLLM metrics in 1 of 1 file: 0 errors, 0 warnings"


def test_fix_renames_only_where_the_meaning_stays(project):
    line = f"vllm serve m --disable-log-requests & grep {OLD} out\n"
    files = {
        "board.json": dashboard(
            f"{OLD} + vllm:time_per_output_token_seconds_sum + vllm:cpu_cache_usage_perc"
        ),
        "start.sh": line,
        "adapter.yaml": f"rules:\n- seriesQuery: {OLD}\n",
    }
    report = lint(project, files, *PINNED, "--fix")
    assert project.read("board.json") == dashboard(
        f"{NEW} + vllm:inter_token_latency_seconds_sum + vllm:cpu_cache_usage_perc"
    )
    assert project.read("start.sh") == f"vllm serve m --no-enable-log-requests & grep {NEW} out\n"
    assert [one["file"] for one in report["not_fixed"]] == ["adapter.yaml"]
    assert project.read("adapter.yaml") == files["adapter.yaml"]
    assert severities(report) == ["error", "error"]


def test_fix_renames_nothing_if_the_release_is_not_known(project):
    assert lint(project, {"rules.yaml": rules(OLD)}, "--fix")["fixed"] == []
