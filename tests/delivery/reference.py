"""The definitions of docs/metrics.md, computed from a generated history's steps. It uses nothing of the gateway."""

import statistics
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

SYNC_SECONDS = 120


@dataclass(eq=False)
class Deploy:
    started: int
    at: int
    head: int
    setting: int
    content: tuple
    facts: dict
    is_partial: bool
    outcome: str = "GOOD"
    lead_times: tuple = ()
    recovery: int | None = None
    is_rework: bool = False
    undone_by: "Deploy | None" = None


def _facts(history, app, at):
    facts = {"app": f"GitOpsApp:files/argocd/{app}", "name": app, "project": "default", "team": None}
    for step in history.steps:
        if step.app == app and step.kind in ("project", "team") and step.at <= at:
            facts[step.kind] = step.value
    return facts


def _deploys(history, app):
    commits, deploys = history.commits, []
    for step in history.steps:
        if step.app == app and step.kind == "deploy":
            version = [commit.value for commit in commits[: step.head + 1] if commit.app == app][-1]
            at = step.at + SYNC_SECONDS
            content, facts = (version, step.setting), _facts(history, app, at)
            deploy = Deploy(at - 60, at, step.head, step.setting, content, facts, step.is_partial)
            if deploys:
                furthest = max(earlier.head for earlier in deploys)
                new = [commit for commit in commits[furthest + 1 : step.head + 1] if commit.app == app]
                deploy.lead_times = tuple(at - commit.at for commit in new)
                deploy.outcome = "NO_CHANGE" if deploy.content == deploys[-1].content else "GOOD"
            deploys.append(deploy)
    return deploys


def _is_rollback(deploys, position):
    states = [(deploy.head, deploy.setting) for deploy in deploys]
    return states.index(states[position]) < states.index(states[position - 1])


def _mark_undone(deploys, undo):
    in_effect = []  # each deploy that can still be undone, with the content that it replaced
    for position, deploy in enumerate(deploys):
        if position == 0 or deploy.outcome == "NO_CHANGE":
            continue
        for depth in reversed(range(len(in_effect))):
            earlier, replaced = in_effect[depth]
            if replaced == deploy.content and deploy.at - earlier.at <= undo:
                earlier.undone_by, deploy.is_rework = deploy, True
                del in_effect[depth:]
                break
        else:
            if not _is_rollback(deploys, position):
                in_effect.append((deploy, deploys[position - 1].content))


def judged(history, app, settle, undo):
    deploys = _deploys(history, app)
    _mark_undone(deploys, undo)
    changing = [deploy for deploy in deploys if deploy.outcome != "NO_CHANGE"]
    healths = [(step.at, step.value) for step in history.steps if step.app == app and step.kind == "health"]

    def healthy_after(time):
        return next((at for at, health in healths if at > time and health == "Healthy"), None)

    for deploy, following in zip(changing, [*changing[1:], None], strict=True):
        end = following.at if following else float("inf")
        turns = [at for at, health in healths if health == "Degraded" and deploy.at <= at < end]
        early = [at for at in turns if at - deploy.at <= settle]
        starts = [at for at, health in healths if health == "Progressing" and deploy.at <= at < end]
        stalls = [at for at in starts if at - deploy.at <= settle < (healthy_after(at) or float("inf")) - at]
        if stalls and not early:
            deploy.outcome, recovered = "STALLED", healthy_after(stalls[0])
            deploy.recovery = recovered and recovered - deploy.at
            for later in changing:
                later.is_rework |= any(at < later.started <= (healthy_after(at) or float("inf")) for at in stalls)
            continue
        if not early and not deploy.undone_by:
            continue
        deploy.outcome = "DEGRADED" if early else "UNDONE"
        recovered = healthy_after(turns[0]) if turns else deploy.undone_by.at
        deploy.recovery = recovered and recovered - deploy.at
        for turn in early:
            for later in changing:
                if turn < later.started <= (healthy_after(turn) or float("inf")):
                    later.is_rework |= [health for at, health in healths if at < later.started][-1] == "Degraded"
    return deploys


def _durations(seconds):
    p90 = statistics.quantiles(seconds, n=10, method="inclusive")[8] if len(seconds) > 1 else sum(seconds)
    if not seconds:
        return {"count": 0, "medianSeconds": None, "p90Seconds": None}
    return {"count": len(seconds), "medianSeconds": statistics.median(seconds), "p90Seconds": p90}


def _periods(since, until, interval):
    starts, day = [since], datetime.fromtimestamp(since - since % 86_400, UTC)
    while (day := day + timedelta(days=1)).timestamp() < until:
        if {None: False, "DAY": True, "WEEK": day.isoweekday() == 1, "MONTH": day.day == 1}[interval]:
            starts.append(int(day.timestamp()))
    return zip(starts, [*starts[1:], until], strict=True)


def _text(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def rows(history, settle, undo, since, until, *, by=None, interval=None, where=lambda facts: True):
    """`by` is a key of an app's facts."""
    deploys = [deploy for app in history.apps for deploy in judged(history, app, settle, undo)]
    deploys = [
        each for each in deploys if each.outcome != "NO_CHANGE" and since <= each.at < until and where(each.facts)
    ]
    syncs = [(step.at + SYNC_SECONDS, step.app) for step in history.steps if step.kind == "fail"]
    syncs = [(at, _facts(history, app, at)) for at, app in syncs if since <= at < until]
    syncs = [(at, facts) for at, facts in syncs if where(facts)]
    groups = {facts.get(by) for facts in [each.facts for each in deploys] + [facts for _, facts in syncs]}
    for group in sorted(groups, key=lambda group: (group is None, group)) if by else [None]:
        for start, end in _periods(since, until, interval):
            own = [each for each in deploys if start <= each.at < end and each.facts.get(by) == group]
            failed = [each for each in own if each.outcome != "GOOD"]
            yield {
                "group": group,
                "since": _text(start),
                "until": _text(end),
                "deploys": len(own),
                "deploysPerDay": len(own) / ((end - start) / 86_400),
                "failedDeploys": len(failed),
                "changeFailRate": len(failed) / len(own) if own else None,
                "reworkRate": sum(each.is_rework for each in own) / len(own) if own else None,
                "failedSyncs": sum(start <= at < end and facts.get(by) == group for at, facts in syncs),
                "unjudged": 0,
                "leadTime": _durations([seconds for each in own for seconds in each.lead_times]),
                "recoveryTime": _durations([each.recovery for each in failed if each.recovery is not None]),
            }
