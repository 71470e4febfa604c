"""The resolvers that say what a caller can do to an app, and which deploy to roll back to."""

from gateway.delivery.last_good import last_good_deploy
from gateway.graph.context import Info
from gateway.graph.types.enums import publish
from gateway.ledger.deploys import AppDeploy
from gateway.model.application import App
from gateway.writes.service import AppAction

publish(
    AppAction,
    "GitOpsAction",
    "A write to an app.",
    SYNC="`gitOpsSync`.",
    ROLLBACK="`gitOpsRollback`.",
    REFRESH="`gitOpsRefresh`.",
    TERMINATE="`gitOpsTerminate`.",
)


def resolve_allowed_actions(root: App, info: Info) -> list[AppAction]:
    return info.context.writes.allowed_actions(info.context.view, root)


async def resolve_last_good_deploy(root: App, info: Info) -> AppDeploy | None:
    delivery = info.context.delivery
    return await last_good_deploy(root, delivery.outcome, delivery.unhealthy_times, info.context.comparer)
