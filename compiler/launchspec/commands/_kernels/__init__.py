"""`launchspec kernels`: export, record and verify kernel choices."""

from launchspec.commands._actions import Action, Actions
from launchspec.commands._kernels import export, record, verify

_ACTIONS = Actions(
    export=Action(export.SUMMARY, export.configure, export.run),
    record=Action(record.SUMMARY, record.configure, record.run),
    verify=Action(verify.SUMMARY, verify.configure, verify.run),
)
configure, run = _ACTIONS.configure, _ACTIONS.run
