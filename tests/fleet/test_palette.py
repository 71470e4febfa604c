"""Palette's Crossplane resources: fields, references and matching."""

import pickle

import pytest

from gateway.model.kinds import Kind
from tests.fleet.manifests import PALETTE, app, conditions, fields_of, names, palette, serving_manifests

SECRET = "must-not-be-kept"
OURS, EXTERNAL, TRACKING = "gitops-gateway/application", "crossplane.io/external-name", "argocd.argoproj.io/tracking-id"
ALWAYS = {"policy": {"resolve": "Always"}}
OWNED = {"ownerReferences": [{"kind": "Stack", "name": "stack", "uid": "u1", "controller": True}]}
PACKS = [{"name": "db", "values": SECRET, "properties": {"password": SECRET}, "manifest": [{"content": SECRET}]}]


def target(kind, name, namespace="web", metadata=None, **settings):
    annotations = {EXTERNAL: f"uid-{name}", "kubectl.kubernetes.io/last-applied-configuration": SECRET}
    status = {"atProvider": settings | {"kubeconfig": SECRET, "adminKubeConfig": SECRET}}
    return palette(
        name, namespace, kind=kind, annotations=annotations, metadata=metadata, forProvider=settings, status=status
    )


def profile(uid=None, ref=None, selector=None):
    given = {"applicationProfileUid": uid, "applicationProfileUidRef": ref, "applicationProfileUidSelector": selector}
    return {key: value for key, value in given.items() if value is not None}


GOLD, ANY_METAL = {"matchLabels": {"tier": "gold"}}, {"matchLabels": {"metal": "yes"}}
REFERENCES = {  # the Application's settings, and the profile that they lead to
    "nothing": ({}, None),
    "uid": ({"forProvider": profile("uid-gold")}, "gold"),
    "uid-in-another-namespace": ({"forProvider": profile("uid-far")}, "far"),
    "uid-beats-a-stale-ref": ({"forProvider": profile("uid-gold", {"name": "silver"})}, "gold"),
    "unknown-uid-beats-a-ref": ({"forProvider": profile("uid-none", {"name": "silver"})}, None),
    "always-beats-the-uid": ({"forProvider": profile("uid-gold", {"name": "silver", **ALWAYS})}, "silver"),
    "deleting-keeps-the-uid": (
        {
            "forProvider": profile("uid-gold", {"name": "silver", **ALWAYS}),
            "metadata": {"deletionTimestamp": "2026-03-01T10:00:00Z"},
        },
        "gold",
    ),
    "ref-beats-a-selector": ({"forProvider": profile(None, {"name": "silver"}, GOLD)}, "silver"),
    "always-on-the-selector": ({"forProvider": profile("uid-silver", {"name": "silver"}, GOLD | ALWAYS)}, "gold"),
    "always-on-an-outranked-ref": ({"forProvider": profile("uid-gold", {"name": "silver", **ALWAYS}, GOLD)}, "gold"),
    "ref-stays-in-its-namespace": ({"forProvider": profile(None, {"name": "far"})}, None),
    "ref-to-another-namespace": ({"forProvider": profile(None, {"name": "far", "namespace": "shared"})}, "far"),
    "selector": ({"forProvider": profile(selector=GOLD)}, "gold"),
    "selector-in-another-namespace": ({"forProvider": profile(selector={"namespace": "shared"})}, "far"),
    "selector-already-chosen": ({"forProvider": profile("uid-silver", None, ANY_METAL | ALWAYS)}, "silver"),
    "same-controller": ({"forProvider": profile(selector={"matchControllerRef": True}), "metadata": OWNED}, "silver"),
    "no-controller": ({"forProvider": profile(selector={"matchControllerRef": True})}, None),
    "initial": ({"initProvider": profile(None, {"name": "gold"})}, "gold"),
    "ref-beats-an-initial-uid": (
        {"forProvider": profile(None, {"name": "gold"}), "initProvider": profile("uid-silver")},
        "gold",
    ),
    "observed": ({"status": {"atProvider": profile("uid-gold")}}, "gold"),
    "never-a-legacy-one": ({"forProvider": profile("uid-legacy")}, None),
}
WHOLE = palette(
    "whole",
    annotations={EXTERNAL: "by-hand", "crossplane.io/paused": "true"},
    managementPolicies=["Observe", "Create"],
    writeConnectionSecretToRef={"name": "connection"},
    forProvider={
        "tags": ["env:prod"],
        **profile("uid-gold", {"name": "gold", "namespace": "web", "policy": {"resolution": "Optional"}}),
        "config": [
            {
                "clusterContext": "project",
                "clusterUidSelector": {"matchLabels": {}, "matchControllerRef": False, **ALWAYS},
                "clusterGroupUidRef": {"name": "group"},
                "limits": [{"cpu": 1.5}],
            }
        ],
    },
    initProvider={
        "name": "Shop",
        "config": [{"clusterName": "vc", "limits": [{"cpu": 9, "memory": 512, "storage": 2}]}],
    },
    status={
        "atProvider": {"id": "uid-whole", "name": "Shop", "config": [{"clusterUid": "c", "clusterGroupUid": "g"}]},
        "conditions": conditions(Ready="True", Synced="False"),
    },
)
REFERRING = [
    WHOLE,
    palette("bare"),
    palette("unmanaged", managementPolicies=[], annotations={EXTERNAL: "by-hand"}),
    palette("undecided", forProvider=profile(selector=ANY_METAL)),
    palette("legacy", None, forProvider=profile(None, {"name": "legacy"})),
    *(palette(name, **settings) for name, (settings, _) in REFERENCES.items()),
    target("Profile", "gold", metadata={"labels": {"tier": "gold", "metal": "yes"}}, version="1.2.0", pack=PACKS),
    target("Profile", "silver", metadata={"labels": {"metal": "yes"}, **OWNED}),
    target("Profile", "far", "shared"),
    target("Profile", "legacy", None),
    target("Group", "group", id="uid-group:project", tags=["a"], config=[{"values": SECRET}]),
    target("Cluster", "vc", tags=["b"], cloudConfig=[{"chartValues": SECRET}], clusterProfile=[{"pack": PACKS}]),
]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving_manifests(tmp_path_factory.mktemp("palette"), REFERRING) as client:
        yield client


def read(client, place, selection):
    return client.data(f'{{ paletteApp(id: "PaletteApp:files/{place}") {{ {selection} }} }}')


def given(value):
    """Without its nulls."""
    return {key: given(item) for key, item in value.items() if item is not None} if isinstance(value, dict) else value


REFERENCE = "{ name namespace matchLabels matchControllerRef resolution resolve }"
SETTINGS = f"""{{ name tags profileUid clusterContext clusterName clusterUid clusterGroupUid
    limits {{ cpu memoryMiB storageGiB }} profileRef {REFERENCE}
    clusterRef {REFERENCE} clusterGroupRef {REFERENCE} }}"""
EVERYTHING = f"""id name namespace uid ready synced paused conditions {{ type status reason }} managementPolicies
    connectionSecret desired {SETTINGS} initial {SETTINGS} observed {SETTINGS} profile {{ name uid version tags }}
    clusterGroup {{ name uid tags }} virtualCluster {{ name uid tags }} deployment {{ state }} gitOpsApps {{ id }}"""


def test_every_field(client):
    limits = {"cpu": 9, "memoryMiB": 512, "storageGiB": 2}
    assert given(read(client, "web/whole", EVERYTHING)) == {
        "id": "PaletteApp:files/web/whole",
        "name": "whole",
        "namespace": "web",
        "uid": "uid-whole",
        "ready": True,
        "synced": False,
        "paused": True,
        "conditions": conditions(Ready="True", Synced="False"),
        "managementPolicies": ["Observe", "Create"],
        "connectionSecret": "connection",
        "desired": {
            "name": "Shop",
            "tags": ["env:prod"],
            "profileUid": "uid-gold",
            "clusterContext": "project",
            "clusterName": "vc",
            "limits": limits | {"cpu": 1.5},
            "profileRef": {"name": "gold", "namespace": "web", "resolution": "Optional"},
            "clusterRef": {"matchLabels": {}, "matchControllerRef": False, "resolve": "Always"},
            "clusterGroupRef": {"name": "group"},
        },
        "initial": {"name": "Shop", "tags": [], "clusterName": "vc", "limits": limits},
        "observed": {"name": "Shop", "tags": [], "clusterUid": "c", "clusterGroupUid": "g"},
        "profile": {"name": "gold", "uid": "uid-gold", "version": "1.2.0", "tags": []},
        "clusterGroup": {"name": "group", "uid": "uid-group", "tags": ["a"]},
        "virtualCluster": {"name": "vc", "uid": "uid-vc", "tags": ["b"]},
        "gitOpsApps": [],
    }


def test_a_resource_that_crossplane_has_not_seen(client):
    assert given(read(client, "web/bare", EVERYTHING)) == {
        "id": "PaletteApp:files/web/bare",
        "name": "bare",
        "namespace": "web",
        "paused": False,
        "conditions": [],
        "managementPolicies": ["*"],
        "desired": {"tags": []},
        "gitOpsApps": [],
    }


def test_no_policies_pause_and_the_external_name_stands_in_for_the_uid(client):
    assert read(client, "web/unmanaged", "paused uid") == {"paused": True, "uid": "by-hand"}


def test_a_cluster_scoped_resource_refers_to_its_own_kind(client):
    assert read(client, "/legacy", "namespace profile { name }") == {"namespace": None, "profile": {"name": "legacy"}}


@pytest.mark.parametrize("name", REFERENCES)
def test_references(client, name):
    found = read(client, f"web/{name}", "profile { name }")["profile"]
    assert (found and found["name"]) == REFERENCES[name][1]


def test_a_selector_that_fits_several_is_not_guessed(client):
    code, message = client.error('{ paletteApp(id: "PaletteApp:files/web/undecided") { profile { name } } }')
    assert code == "AMBIGUOUS"
    assert "fits 2 profiles" in message


def test_kubeconfigs_and_pack_values_never_enter_the_store(client):
    plane = client.gateway.fleet.planes["files"]
    stored = pickle.dumps([feed.records for kind in Kind for feed in plane.feeds[kind]])
    assert all(uid in stored for uid in (b"uid-gold", b"uid-group", b"uid-vc"))
    assert SECRET.encode() not in stored


def lands(name, where="shop", manages=(), **more):
    resources = [{"group": group, "kind": "Application", "namespace": where, "name": item} for group, item in manages]
    return app(name, {"resources": resources}, destination={"namespace": where}, **more)


def tracked(name, by, names_itself=None):
    return palette(name, "x", annotations={TRACKING: f"{by}:{PALETTE}/Application:x/{names_itself or name}"})


MATCHING = [
    lands("all-rules", manages=[(PALETTE, "listed"), (PALETTE, "annotated")]),
    *(palette("annotated", "shop", annotations={OURS: "argocd/all-rules"}), palette("listed", "shop")),
    palette("all-rules", "shop"),
    *(lands("unique"), palette("by-bare-name", "x", annotations={OURS: "unique"})),
    *(lands("twin"), lands("twin", namespace="team"), palette("for-a-twin", "x", annotations={OURS: "twin"})),
    *(lands("tracker"), tracked("stamped", "tracker"), tracked("copied", "tracker", "stamped")),
    *(lands("tenant", namespace="team"), tracked("qualified", "team_tenant"), tracked("unqualified", "tenant")),
    *(lands("old", manages=[("spectrocloud.palette.crossplane.io", "legacy")]), palette("legacy", None)),
    *(lands("parent", manages=[("argoproj.io", "child")]), palette("child", "shop")),
    *(lands("shop-cart"), palette("cart", "shop"), lands("till"), palette("shop-till", "shop")),
    *(lands("far"), palette("far", "x")),
    *(lands("tie"), palette("tie", "shop"), palette("shop-tie", "shop")),
]
MATCHES = {
    "all-rules": ("annotated", [("annotated", "ANNOTATION"), ("listed", "MANAGED"), ("all-rules", "NAME")]),
    "unique": ("by-bare-name", [("by-bare-name", "ANNOTATION")]),
    "tracker": ("stamped", [("stamped", "MANAGED")]),
    "tenant": ("qualified", [("qualified", "MANAGED")]),
    "old": ("legacy", [("legacy", "MANAGED")]),
    "parent": (None, []),
    "shop-cart": ("cart", [("cart", "NAME")]),
    "till": ("shop-till", [("shop-till", "NAME")]),
    "far": (None, []),
    "tie": (None, [("shop-tie", "NAME"), ("tie", "NAME")]),
}


@pytest.fixture(scope="module")
def matcher(tmp_path_factory):
    with serving_manifests(tmp_path_factory.mktemp("matching"), MATCHING) as client:
        yield client


@pytest.mark.parametrize("name", MATCHES)
def test_matching_works_in_both_directions(matcher, name):
    found = fields_of(matcher, name, "palette { name } paletteMatches { rule app { name gitOpsApps { name } } }")
    matches = [(match["app"]["name"], match["rule"]) for match in found["paletteMatches"]]
    assert (found["palette"] and found["palette"]["name"], matches) == MATCHES[name]
    assert all(match["app"]["gitOpsApps"] == [{"name": name}] for match in found["paletteMatches"])


def test_listing_by_whether_matched(matcher):
    query = "query($matched: Boolean) { paletteApps(matched: $matched) { nodes { name } } }"
    unmatched, matched, every = (names(matcher.data(query, matched=flag)) for flag in (False, True, None))
    assert unmatched == ["child", "copied", "far", "for-a-twin", "unqualified"]
    assert set(matched) == {name for _, matches in MATCHES.values() for name, _ in matches}
    assert sorted(every) == sorted(matched + unmatched)
