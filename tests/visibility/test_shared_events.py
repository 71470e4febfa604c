"""Subscribers share an event's reply only when each would have been given that very reply."""

from contextlib import ExitStack

from tests.subscriptions.objects import app, app_set, listing, policy, project
from tests.subscriptions.stage import staged, subscription

POLICY = policy("p, ann, applications, get, azure/*, allow", "g, root, role:admin")


def test_one_change_reaches_each_reader_under_its_own_rights_selection_and_arguments(tmp_path, issuer):
    objects = [
        POLICY,
        project("azure"),
        app_set("shared", listing(azure="1", crimson="2")),
        app("azure", project="azure", owner="shared"),
        app("crimson", owner="shared"),
    ]
    siblings = "health appSet { apps(first: %d) { nodes { name } } }"

    def with_siblings(*names):
        return {"health": "Degraded", "appSet": {"apps": {"nodes": [{"name": name} for name in names]}}}

    readers = 2 * [
        ("root", "health appSet { conditions { type } }", {"health": "Degraded", "appSet": {"conditions": []}}),
        ("ann", "health appSet { conditions { type } }", {"health": "Degraded", "appSet": {"conditions": None}}),
        ("root", "health: name", {"health": "azure"}),
        ("root", "health", {"health": "Degraded"}),
        ("root", 'appSetValues { values(path: "absent") }', {"appSetValues": {"values": None}}),
        ("root", 'appSetValues { values(path: "name") }', {"appSetValues": {"values": "azure"}}),
        ("root", siblings % 9, with_siblings("azure", "crimson")),
        ("ann", siblings % 9, with_siblings("azure")),
    ]
    with staged(tmp_path, objects, **issuer.settings) as stage, ExitStack() as stack:
        streams = [
            stack.enter_context(stage.client.subscribe(subscription(fields), issuer.token(user)))
            for user, fields, _ in readers
        ]
        for stream in streams:
            stream.snapshot()
        stage.put(app("azure", project="azure", owner="shared", health="Degraded"))
        assert [stream.event()["app"] for stream in streams] == [expected for *_, expected in readers]
