"""A small fleet, and a misspelling of each of its names."""

from tests.subscriptions.objects import app, app_set, listing

COUNT = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { totalCount } }"
EVENT_COUNT = "query($where: GitOpsScope) { gitOpsEvents(where: $where) { totalCount } }"
MISSPELT = {
    "name": ("shop-chekout", "shop-checkout"),
    "project": ("retial", "retail"),
    "service": ("Checkout", "checkout"),
    "environment": ("prod", "production"),
}
LABELS = {"service": "checkout", "env": "production"}


def fleet():
    checkout = app("shop-checkout", project="retail", owner="storefront")
    checkout["metadata"]["labels"] = LABELS
    return [checkout, app("billing"), app_set("storefront", listing(), project="retail")]


def hints(reply):
    return [(each["value"], *each["nearest"]) for each in reply.get("extensions", {}).get("warnings", ())]
