"""What the checks of a start say of one launch."""

from launch_samples import spec
from launchspec import SpecError, compile_project


def findings(project, serve=None, **sections):
    project.write("specs/a.yaml", spec(serve={"model": "org/m", **(serve or {})}, **sections))
    try:
        return compile_project(project.root / "specs")[0].warnings
    except SpecError as error:
        return error.problems


def rules(project, serve=None, **sections):
    return [problem.rule for problem in findings(project, serve, **sections)]
