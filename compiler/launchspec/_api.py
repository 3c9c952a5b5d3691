"""What `import launchspec` offers, from where it is defined."""

from launchspec.diagnostics import Problem, SpecError
from launchspec.pipeline import Project, compile_project
from launchspec.resolve._launch.evaluate import evaluate
from launchspec.resolve._launch.model import Launch
from launchspec.write.compare import compare
from launchspec.write.update import update

__all__ = ["Launch", "Problem", "Project", "SpecError", "compare", "compile_project", "evaluate", "update"]
