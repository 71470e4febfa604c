"""Whole requests: what is refused before any write."""

import re
from pathlib import Path

import pytest

from gateway.errors import BadUserInput, Forbidden, LimitExceeded, SourceUnavailable
from gateway.writes.apply import (
    ApplyOptions,
    DeleteOptions,
    FieldManager,
    apply_manifests,
    delete_manifests,
    diff_manifests,
    parse_stage_kinds,
)
from tests.writes.scratch import RBAC, actions, marked, options, text

SIZED = {"type": "object", "properties": {"size": {"type": "integer"}}}
UNADDRESSABLE = {
    "has no kind": lambda s: {"apiVersion": "v1", "metadata": {"name": "a"}},
    "has no apiVersion": lambda s: {"kind": "ConfigMap", "metadata": {"name": "a"}},
    "has no metadata.name": lambda s: s.config_map() | {"metadata": {"generateName": "a-"}},
    "does not serve ConfigMop": lambda s: s.config_map() | {"kind": "ConfigMop"},
    "does not serve Widget": lambda s: s.widget("v9"),
    "namespace not specified": lambda s: marked(s.config_map(), namespace=None),
    "is a duplicate": lambda s: marked(s.new_namespace(), namespace="stray"),
    "metadata.name is too long, or has characters": lambda s: marked(s.config_map(), name="../secrets/login"),
    "metadata.namespace is too long, or has characters": lambda s: marked(s.config_map(), namespace=".."),
}
MISFITTING = {
    ".date: field not declared": lambda s: s.config_map() | {"date": {}},
    ".spec.replica: field not declared": lambda s: marked(s.workload(replica=2), namespace=f"{s.name}-new"),
    ".spec.colour: field not declared": lambda s: s.widget(colour="red"),
    ".spec.replicas: expected numeric": lambda s: s.workload(replicas="two"),
    "namespace nowhere not found": lambda s: marked(s.config_map(), namespace="nowhere"),
    "namespace elsewhere not found": lambda s: marked(s.widget(size=1), namespace="elsewhere"),
}


@pytest.mark.parametrize("cause", [*UNADDRESSABLE, *MISFITTING])
async def test_bad_input_is_refused_before_any_write(applier, scratch, tap, cause):
    existing = scratch.config_map("existing")
    scratch.create(existing)
    bad = (UNADDRESSABLE | MISFITTING)[cause](scratch)
    manifests = text(scratch.new_namespace(), scratch.crd(v1=SIZED), bad, existing)
    for verb in (diff_manifests, apply_manifests, *([delete_manifests] if cause in UNADDRESSABLE else [])):
        with pytest.raises(BadUserInput, match=rf"^document 3 \(line \d\).*{re.escape(cause)}"):
            await verb(applier, manifests)
    assert tap.writes == []


@pytest.mark.parametrize("verb", [diff_manifests, apply_manifests, delete_manifests])
async def test_what_needs_no_server_is_refused_before_any_request(applier, scratch, tap, verb):
    with pytest.raises(BadUserInput, match="line 2"):
        await verb(applier, "kind: ConfigMap\n\tdata: {}")
    with pytest.raises(BadUserInput, match="hold no object"):
        await verb(applier, "# nothing\n---\n")
    listed = {"apiVersion": "v1", "kind": "List", "items": [scratch.widget(), scratch.secret()]}
    with pytest.raises(Forbidden, match=r"^item 2 of document 1 .* Secret of v1 is not among the accepted kinds$"):
        await verb(applier, text(listed), accepts=lambda group, kind: (group, kind) == (scratch.group, "Widget"))
    assert tap.requests == []


async def test_a_field_may_come_with_the_schema_that_declares_it(applier, scratch):
    await apply_manifests(applier, text(scratch.crd(v1=SIZED), scratch.widget(size=1)), options())
    wider = {"type": "object", "properties": SIZED["properties"] | {"colour": {"type": "string"}}}
    manifests = text(scratch.crd(v1=wider), scratch.widget(size=1, colour="red"))
    assert actions(await diff_manifests(applier, manifests)) == ["configured", "configured"]
    assert actions(await apply_manifests(applier, manifests, options())) == ["configured", "configured"]
    assert scratch.live(scratch.widget())["spec"] == {"size": 1, "colour": "red"}


async def test_names_stay_text_in_paths(applier, scratch, kubernetes):
    name = "a:b ?dryRun=All#é"
    role = marked(scratch.object(f"{RBAC}/v1", "Role", "plain"), name=name)
    assert actions(await apply_manifests(applier, text(role))) == ["created"]
    roles = kubernetes.request("GET", f"/apis/{RBAC}/v1/namespaces/{scratch.name}/roles")[1]["items"]
    assert [found["metadata"]["name"] for found in roles] == [name]
    assert (await delete_manifests(applier, text(role))).entries[0].uid == roles[0]["metadata"]["uid"]


async def test_a_server_that_does_not_answer_is_asked_once(applier, scratch, tap):
    async def hang_up(verb, path):
        raise SourceUnavailable("no answer in time")

    tap.hook = hang_up
    with pytest.raises(SourceUnavailable, match="discovery got no answer"):
        await apply_manifests(applier, text(scratch.config_map(), scratch.job()))
    assert len(tap.requests) == 1


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: ApplyOptions(timeout=601), LimitExceeded),
        (lambda: ApplyOptions(labels={"public": True}), BadUserInput),
        (lambda: DeleteOptions(timeout=0), BadUserInput),
        (lambda: DeleteOptions(propagation="background"), BadUserInput),
        (lambda: FieldManager("kubectl", "update"), BadUserInput),
        (lambda: parse_stage_kinds("apps/v1/Deployment"), BadUserInput),
    ],
)
def test_an_option_that_cannot_work_is_refused(make, error):
    with pytest.raises(error):
        make()


async def test_the_example_in_the_manual(client, scratch, capsys):
    page = (Path(__file__).parents[3] / "docs/writes.md").read_text().replace("shop", scratch.name)
    example = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    await example["main"](client)
    assert capsys.readouterr().out == re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]
