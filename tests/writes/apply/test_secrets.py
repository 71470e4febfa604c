import base64
import json
import logging
import traceback

import pytest

from gateway.errors import BadUserInput
from gateway.sources.kubernetes.connection import Reply
from gateway.writes.apply import apply_manifests, delete_manifests, diff_manifests, read_manifests
from tests.writes.scratch import actions, marked, options, text

VALUE = "73920184655"


def leaks(shown, *values):
    return [form for value in values for form in (value, base64.b64encode(value.encode()).decode()) if form in shown]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (f"stringData: {{pin: {VALUE}}}", "'pin' in stringData"),
        (f"stringData: {{pin: {{deep: '{VALUE}'}}}}", "'pin' in stringData"),
        (f"stringData: ['{VALUE}']", "stringData must be a map"),
        (f"stringData: {{pin:{VALUE}}}", "a key of stringData"),
        (f"stringData: {{pin: '{VALUE}' x}}", "line 4"),
        (f"stringData: {{pin: *{VALUE}}}", "line 4"),
        (f"data: {{pin: '{VALUE}!'}}", "'pin' in data is not base64"),
        (f"stringdata: {{pin: '{VALUE}'}}", ".stringdata: field not declared"),
        (f"type: {{pin: '{VALUE}'}}", "wrong type"),
    ],
)
async def test_scenario_03_secret_value_in_an_error(applier, scratch, caplog, tap, body, named):
    caplog.set_level(logging.DEBUG)
    manifest = f"apiVersion: v1\nkind: Secret\nmetadata: {{name: login, namespace: {scratch.name}}}\n{body}\n"
    for verb in (diff_manifests, apply_manifests):
        with pytest.raises(BadUserInput) as caught:
            await verb(applier, manifest)
        assert named in str(caught.value)
        assert not leaks("".join(traceback.format_exception(caught.value)) + caplog.text, VALUE)
    assert tap.writes == []


async def test_a_webhook_that_quotes_a_secret_is_not_repeated(applier, scratch, tap):
    secret = scratch.secret(stringData={"pin": VALUE})
    scratch.create(secret)
    status = {"reason": "Invalid", "message": VALUE, "details": {"causes": [{"field": "data", "message": VALUE}]}}

    async def deny(verb, path):
        return None if verb == "GET" else Reply(422, json.dumps(status).encode())

    tap.hook = deny
    for verb in (apply_manifests, delete_manifests):
        changes = await verb(applier, text(secret))
        assert changes.error.endswith("failed (Invalid): data")
        assert not leaks(repr(changes), VALUE)


async def test_scenario_04_secret_diff(applier, scratch, kubernetes):
    values = {"a": "first-value", "b": "second-value"}
    old = marked(scratch.secret(stringData=values), annotations={"copy": "was second-value", "note": "harmless"})
    kubernetes.run("kubectl", "apply", "-f-", stdin=json.dumps(old))
    new = scratch.secret(stringData=values | {"b": "changed-value", "c": "third-value"})
    [entry] = (await diff_manifests(applier, text(marked(new, annotations={"more": "x"})))).entries
    assert entry.action == "configured"
    for line in ("   a: '***'", "-  b: '*** (before)'", "+  b: '*** (after)'", "+  c: '***'", "     note: harmless"):
        assert line in entry.diff.splitlines()
    assert "last-applied-configuration: '***'" in entry.diff
    assert "managedFields" not in entry.diff
    assert not leaks(entry.diff, *values.values(), "changed-value", "third-value")


async def test_new_and_recreated_secrets_are_masked(applier, scratch):
    scratch.create(scratch.secret(immutable=True, stringData={"pin": "the-old-value"}))
    secret, namespace = scratch.secret(stringData={"pin": VALUE}), scratch.new_namespace()
    objects = [secret, marked(secret, name="new"), marked(secret, namespace=namespace["metadata"]["name"]), namespace]
    changes = await applier.diff(objects, options(force=True))
    assert actions(changes) == ["created"] * 4
    assert all("+  pin: '***'" in entry.diff for entry in changes.entries[1:])
    assert not leaks(repr(changes) + repr(read_manifests(text(secret))), VALUE, "the-old-value")


async def test_scenario_05_renamed_string_data_key(applier, scratch):
    await apply_manifests(applier, text(scratch.secret(stringData={"a": "1"})))
    renamed = scratch.secret(stringData={"b": "1"})
    assert actions(await apply_manifests(applier, text(renamed))) == ["configured"]
    assert scratch.live(renamed)["data"] == {"b": "MQ=="}
    assert actions(await apply_manifests(applier, text(renamed))) == ["unchanged"]
