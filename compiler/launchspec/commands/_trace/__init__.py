"""`launchspec trace`: capture MoE routing, report on it and size an expert cache."""

from launchspec.commands._actions import Action, Actions
from launchspec.commands._trace import analyse, capture

_ACTIONS = Actions(
    capture=Action("run a trace's prompts and record the experts used", capture.configure, capture.run),
    report=Action("a trace's statistics, and an HTML page", analyse.configure_report, analyse.report),
    size=Action("hit rate against the size of an expert cache", analyse.configure_size, analyse.size),
)
configure, run = _ACTIONS.configure, _ACTIONS.run
