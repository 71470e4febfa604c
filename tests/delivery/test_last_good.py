"""The deploy to roll back to is not one of the failed attempts at a repair."""

import pytest

from tests.delivery.histories import HOUR, MINUTE, History, outcomes

pytestmark = pytest.mark.slow

QUERY = "{ gitOpsApps { nodes { name lastGoodDeploy { deployId } } } }"


def test_a_deploy_under_which_the_app_was_never_healthy_is_passed_over(tmp_path):
    troubles = {"looping": "Progressing", "broken": "Degraded", "repaired": "Degraded", "late": "Degraded"}
    history = History(list(troubles))
    for app, health in troubles.items():
        history.deploy(app)
        history.wait(HOUR).release(app, 1)
        history.set(app, "health", health)
        history.wait(10 * MINUTE).release(app, 2)
        if app == "repaired":
            history.set(app, "health", "Healthy")
        history.wait(HOUR).release(app, 3)
        if app == "late":
            history.set(app, "health", "Healthy")
    with history.recorded(tmp_path) as client:
        assert {own[2] for own in outcomes(client).values()} == {"GOOD"}
        found = {app["name"]: app["lastGoodDeploy"]["deployId"] for app in client.data(QUERY)["nodes"]}
    assert found == {"looping": 0, "broken": 0, "repaired": 2, "late": 0}
