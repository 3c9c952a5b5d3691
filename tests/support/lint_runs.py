"""Runs `launchspec lint` on files that a test writes."""


def lint(project, files, *options):
    """The JSON report, with the exit status as `code`."""
    for name, text in files.items():
        project.write(name, text)
    result = project.run("lint", *files, *options, "--format", "json")
    return result.json | {"code": result.code}


def problems(report, severity="error"):
    """Each problem of that severity, as its rule and its line."""
    return [(p["rule"], p["positions"][0]["line"]) for p in report["problems"] if p["severity"] == severity]


def pod(container, image="vllm/vllm-openai:v0.25.0"):
    """A pod whose one container has this line as its seventh."""
    head = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: main\n"
    return f"{head}    image: {image}\n    {container}\n"
