"""A value that is known to be secret stays masked wherever kustomize puts it, and in its errors."""

import base64
import json

import pytest

from gateway.compare.objects import object_changes
from gateway.errors import InvalidSourceData
from tests.render.manifests.building import config_map, deployment, kustomization, names

WORD = "madeupword"
ENCODED = base64.b64encode(WORD.encode()).decode()


def secret(field="stringData", annotations=None, name="s", **data):
    metadata = {"name": name, "annotations": annotations or {}}
    return json.dumps({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, field: data})


def copying(source, kind="Secret", target="data.v", into=None, **options):
    return {
        "source": {"kind": kind, "name": "s", "fieldPath": source, "options": options},
        "targets": [{"select": {"name": "c"}, "fieldPaths": [target], "options": into or {}}],
    }


def app(files, resources=("s.yaml",), **fields):
    content = kustomization(resources=["c.yaml", *resources], **fields)
    files = {"kustomization.yaml": content, "c.yaml": config_map("c", v="a/b", other="kept")} | files
    return {f"app/{path}": text for path, text in files.items()}


def generated(beside=None, **source):
    return app(beside or {}, (), secretGenerator=[{"name": "s", **source}], replacements=[copying("data.dsn")])


PLAIN = {"s.yaml": secret(dsn=WORD)}
COPY = [copying("stringData.dsn")]
DELETE = '{"$patch": "delete", "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}'
SET_WORD = [{"op": "replace", "path": "/stringData/dsn", "value": WORD}]
COPIES = {
    "whole": app(PLAIN, replacements=COPY),
    "in base64": app({"s.yaml": secret("data", dsn=ENCODED)}, replacements=[copying("data.dsn")]),
    "into a longer text": app(PLAIN, replacements=[copying("stringData.dsn", into={"delimiter": "/", "index": 1})]),
    "a part of it": app(
        {"s.yaml": secret(dsn=f"me:{WORD}:5432")}, replacements=[copying("stringData.dsn", delimiter=":", index=1)]
    ),
    "from a Secret that is not output": app(
        {"s.yaml": secret(annotations={"config.kubernetes.io/local-config": "true"}, dsn=WORD)}, replacements=COPY
    ),
    "from a Secret that is deleted": app(
        {f"base/{path[4:]}": text for path, text in app(PLAIN, replacements=COPY).items()},
        patches=[{"patch": DELETE}],
    )
    | {"app/kustomization.yaml": kustomization(resources=["base"], patches=[{"patch": DELETE}])},
    "from a JSON patch": app(
        {"s.yaml": secret(dsn="x")},
        patches=[{"target": {"kind": "Secret"}, "patch": json.dumps(SET_WORD)}],
        replacements=COPY,
    ),
    "from an inline patch": app({"s.yaml": secret(dsn="x")}, patches=[{"patch": PLAIN["s.yaml"]}], replacements=COPY),
    "from a literal": generated(literals=[f"dsn={WORD}"]),
    "from an env file": generated({"s.env": f"# note\r\ndsn={WORD}\r\n"}, envs=["s.env"]),
    "from a file": generated({"dsn": WORD}, files=["dsn"]),
    "from a masked key": app(
        {"s.yaml": config_map("s", password=WORD)}, replacements=[copying("data.password", "ConfigMap")]
    ),
    "by a file of replacements": app(PLAIN | {"r.yaml": json.dumps(COPY)}, replacements=[{"path": "r.yaml"}]),
    "by a variable": app(
        PLAIN | {"d.yaml": deployment().replace("image:", "args: [$(DSN)]\n          image:")},
        ("s.yaml", "d.yaml"),
        vars=[
            {
                "name": "DSN",
                "objref": {"apiVersion": "v1", "kind": "Secret", "name": "s"},
                "fieldref": {"fieldPath": "stringData.dsn"},
            }
        ],
    ),
    "by a JSON patch": app(
        PLAIN, patches=[{"target": {"kind": "Secret"}, "patch": "- {op: copy, from: /stringData/dsn, path: /type}"}]
    ),
    "by changing the kind": app(
        PLAIN, patches=[{"target": {"kind": "Secret"}, "patch": "- {op: replace, path: /kind, value: Other}"}]
    ),
    "into a name": app(PLAIN, replacements=[copying("stringData.dsn", target="metadata.name")]),
}


def has_word(value):
    return any(form in json.dumps(value) for form in (WORD, ENCODED.rstrip("=")))


@pytest.mark.parametrize("files", COPIES.values(), ids=COPIES)
async def test_a_copy_of_a_secret_is_masked(render, files):
    manifests = await render.manifests(files)
    copies = [
        item | {"data": None, "stringData": None} if item["kind"] == "Secret" else item for item in manifests.unmasked
    ]
    assert has_word(copies)
    assert not has_word(manifests.objects)
    assert "kept" in json.dumps(manifests.objects)
    assert not has_word([change.name for change in object_changes((), manifests.unmasked, (), manifests.objects)])


async def test_a_short_secret_is_masked_where_it_is_copied_and_nowhere_else(render):
    manifests = await render.manifests(app({"s.yaml": secret(dsn="ep")}, replacements=COPY))
    assert manifests.objects[0]["data"] == {"v": "***", "other": "kept"}


async def test_a_credential_that_is_written_twice_is_masked_in_both_places(render):
    inside = base64.b64encode(f"user={WORD}!".encode()).decode()
    files = {"app/s.yaml": secret(password=WORD), "app/c.yaml": config_map("c", a=f"run {WORD} now", b=inside)}
    assert (await render.manifests(files)).objects[0]["data"] == {"a": "run *** now", "b": "***"}


@pytest.mark.parametrize("replacements", [[], COPY])
async def test_what_a_secret_shares_with_names_and_images_stays_shown(render, replacements):
    files = {
        "s.yaml": secret(dsn=WORD, username="keycloak", password="postgres", host="db.example.test", port="1"),
        "d.yaml": deployment("keycloak", "postgres:17"),
        "h.yaml": config_map("h", host="db.example.test"),
    }
    manifests = await render.manifests(app(files, files, replacements=replacements))
    assert "keycloak" in names(manifests)
    assert manifests.images == ("postgres:17",)
    assert [item for item in manifests.objects if item["metadata"]["name"] in ("h", "keycloak")] == [
        item for item in manifests.unmasked if item["metadata"]["name"] in ("h", "keycloak")
    ]


async def test_generated_settings_and_a_placeholder_password_mask_nothing_else(render):
    files = {"s.yaml": secret(dsn=WORD, root_password="password"), "a.env": "DOMAIN=cluster.local\n"}
    generator = {"name": "g", "envs": ["a.env"], "literals": ["FLAG=--ask-for-password"]}
    manifests = await render.manifests(app(files, replacements=COPY, configMapGenerator=[generator]))
    assert {"DOMAIN": "cluster.local", "FLAG": "--ask-for-password"} in [item.get("data") for item in manifests.objects]


async def test_a_short_secret_that_is_joined_to_letters_is_masked(render):
    files = COPIES["by a variable"] | {"app/s.yaml": secret(dsn="Zq7mad")}
    files["app/d.yaml"] = files["app/d.yaml"].replace("$(DSN)", "-p$(DSN)")
    manifests = await render.manifests(files)
    assert "-pZq7mad" in json.dumps(manifests.unmasked)
    assert "Zq7mad" not in json.dumps(manifests.objects)


async def test_what_a_patch_adds_to_a_config_map_stays_shown(render):
    patch = [{"op": "add", "path": "/data/stage", "value": "prod"}]
    patches = [{"target": {"kind": "ConfigMap"}, "patch": json.dumps(patch)}]
    manifests = await render.manifests(app({"s.yaml": secret(dsn="db.prod.test")}, patches=patches, replacements=COPY))
    assert manifests.objects[0]["data"] == {"v": "***", "other": "kept", "stage": "prod"}


async def test_many_credentials_fit_in_an_apps_time(render):
    files = {
        f"app/{n}.yaml": secret(name=f"s{n}", **{f"u{i}_password": f"{WORD}{n}x{i}" for i in range(20_000)})
        for n in range(3)
    }
    files["app/maps.yaml"] = "---\n".join(config_map(f"c{n}", text=f"plain {n}") for n in range(5_000))
    manifests = await render.manifests(files)
    assert (len(manifests.objects), has_word(manifests.objects)) == (5_003, False)


def mistaken(field, entry):
    return app({}, (), secretGenerator=[{"name": "s", field: [entry]}])


UNQUOTED = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  dsn: %s\n"
FAILURES = {
    "an alias": app({"s.yaml": UNQUOTED % f"*{WORD}"}),
    "an alias in a base": app(
        {"b/kustomization.yaml": "resources: [s.yaml]", "b/s.yaml": UNQUOTED % f"*{WORD}"}, ["b"]
    ),
    "an alias in a patch": app(PLAIN, patches=[{"patch": UNQUOTED % f"*{WORD}"}]),
    "a tag": app({"s.yaml": UNQUOTED % f"!!int {WORD}"}),
    "a literal among files": mistaken("files", f"password={WORD}"),
    "a literal like a path": mistaken("files", f"password=/{WORD}"),
    "a literal among env files": mistaken("envs", f"password={WORD}"),
    "a copy that does not fit": app(
        PLAIN | {"d.yaml": deployment("c")},
        ("s.yaml", "d.yaml"),
        replacements=[
            copying("stringData.dsn")
            | {"targets": [{"select": {"kind": "Deployment"}, "fieldPaths": ["spec.replicas"]}]}
        ],
    ),
    "an index past a secret's parts": app(PLAIN, replacements=[copying("stringData.dsn", delimiter=":", index=3)]),
}


@pytest.mark.parametrize("files", FAILURES.values(), ids=FAILURES)
async def test_an_error_shows_no_secret(render, files):
    with pytest.raises(InvalidSourceData) as caught:
        await render.manifests(files)
    assert WORD not in str(caught.value) + str((await render.inputs({})).reason)


async def test_a_literal_like_a_url_is_not_quoted_as_a_remote_file(render):
    manifests = await render.manifests(mistaken("files", f"hook=https://hooks.example.test/{WORD}"))
    assert "key 'hook'" in manifests.reason
    assert WORD not in manifests.reason
