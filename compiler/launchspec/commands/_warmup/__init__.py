"""`launchspec warmup`: plan, run, record and verify."""

from launchspec.commands._actions import Action, Actions
from launchspec.commands._warmup import plan, record, verify, warm

_ACTIONS = Actions(
    plan=Action(plan.SUMMARY, plan.configure, plan.run),
    run=Action(warm.SUMMARY, warm.configure, warm.run),
    record=Action(record.SUMMARY, record.configure, record.run),
    verify=Action(verify.SUMMARY, verify.configure, verify.run),
)
configure, run = _ACTIONS.configure, _ACTIONS.run
