"""Random ApplicationSets, a later version of each, and edits that someone makes to their apps in between."""

import copy
import json

from tests.lab.fleet import IN_CLUSTER

PROJECT = "generated"
LABEL = {"generated-test": "yes"}
REPOSITORY = "git://127.0.0.1:1/unused.git"
FINALIZER = "resources-finalizer.argocd.argoproj.io"


def _some(random, options, share=0.4):
    return {key: value for key, value in options.items() if random.random() < share}


def _source(random, tag):
    values = {"zone": tag("zone"), tag("id"): {"count": 3, "ratio": 0.5, "none": None, "list": [tag("zone"), True]}}
    parameters = [{"name": "zone", "value": tag("zone")}, {"name": "image", "value": "1", "forceString": False}]
    helm = {"valuesObject": values, "parameters": parameters, "skipCrds": False, "releaseName": tag("id")}
    tools = [
        {},
        {"helm": _some(random, helm, 0.6)},
        {"helm": _some(random, helm, 0.6)},
        {"kustomize": _some(random, {"forceCommonLabels": True, "images": [f"web:{tag('zone')}"], "namePrefix": ""})},
        {"directory": _some(random, {"recurse": random.random() < 0.5, "include": "*.yaml", "jsonnet": {}})},
    ]
    revision = random.choice(["HEAD", tag("zone"), "", tag("blank")])
    return {"repoURL": REPOSITORY, "path": f"apps/{tag('id')}", "targetRevision": revision} | random.choice(tools)


def _template(random, name, tag):
    policy = {
        "automated": _some(random, {"prune": True, "selfHeal": True}),
        "syncOptions": random.choice([[], [f"Zone={tag('zone')}"]]),
        "retry": {"limit": random.choice([0, 3])},
    }
    spec = {"project": tag("project"), "destination": {"server": tag("server"), "namespace": tag("zone")}}
    spec |= _some(random, {"syncPolicy": _some(random, policy), "revisionHistoryLimit": 0}, 0.6)
    spec |= _some(random, {"info": [{"name": "zone", "value": tag("blank")}]})
    if random.random() < 0.75:
        spec["source"] = _source(random, tag)
    else:
        spec["sources"] = [_source(random, tag), _source(random, tag)]
    metadata = {
        "name": f"{name}-{tag('id')}",
        "labels": LABEL | _some(random, {"zone": tag("zone"), f"is-{tag('id')}": "yes", "team": "shop"}),
        "annotations": {"argocd.argoproj.io/skip-reconcile": "true"} | _some(random, {"note": tag("zone")}),
    }
    metadata |= _some(random, {"namespace": "elsewhere", "finalizers": [f"{FINALIZER}/background"]}, 0.2)
    return {"metadata": metadata, "spec": spec}


def _own_template(random, tag):
    source = {"repoURL": "", "path": "own", "helm": {"valuesObject": {"own": tag("id")}, "valueFiles": ["own.yaml"]}}
    spec = _some(random, {"source": source, "syncPolicy": {"automated": {"allowEmpty": True}}}, 0.6)
    spec |= {"project": "", "destination": _some(random, {"namespace": "own"})}
    return {"metadata": {"labels": _some(random, {"zone": "own", "team": ""}, 0.6)}, "spec": spec}


def _patch(random, tag):
    helm = {"valueFiles": [f"{tag('zone')}.yaml"], "valuesObject": {"zone": None, "more": {"a": 1, "b": None}}}
    sources = [
        {"helm": _some(random, helm, 0.7)},
        {"helm": None, "kustomize": {"$patch": "replace", "nameSuffix": tag("id")}},
        {"targetRevision": tag("zone"), "unknown": 1, "directory": {"$patch": "delete"}},
        {"$patch": "replace", "repoURL": REPOSITORY, "path": "patched"},
    ]
    policy = random.choice([None, {"automated": {}}, {"automated": None}, {"syncOptions": ["Patched=true"]}])
    spec = _some(random, {"source": random.choice(sources), "syncPolicy": policy, "project": "other"}, 0.6)
    metadata = {"labels": {"zone": None, "patched": tag("id")}, "finalizers": ["example.test/hold"]}
    return json.dumps({"spec": spec, "metadata": _some(random, metadata)}, indent=1)


def _ignore_rules(random, name):
    pointers = ["/spec/source/targetRevision", "/spec/syncPolicy", "/metadata/labels/zone", "/spec/source/helm"]
    pointers += ["/spec/sources/0/targetRevision", "/spec/destination/namespace", "/metadata/annotations/by~1hand"]
    expressions = [
        '.spec.source.helm.parameters[] | select(.name == "zone")',
        '.spec.sources[]? | select(.path | startswith("apps/")).targetRevision',
        '.metadata.labels["team"], .spec.info',
        ".spec.source.helm.valuesObject.zone",
    ]
    return [
        {"jsonPointers": random.sample(pointers, 2)} | _some(random, {"name": f"{name}-a"}, 0.3),
        {"jqPathExpressions": random.sample(expressions, 2)},
    ]


def _rows(random):
    rows = [
        {"id": name, "zone": random.choice(["east", "west"]), "project": PROJECT, "server": IN_CLUSTER, "blank": ""}
        for name in ("a", *random.sample("bcde", 3))
    ]
    fault = random.choice([{"project": "missing"}, {"server": "https://127.0.0.1:1"}, {"id": "a"}, *[{}] * 6])
    rows[-1] |= fault
    return rows


def two_versions(random, name):
    """Return a set's spec, and the spec after an edit of its rows and perhaps of its template."""
    go = random.random() < 0.6

    def tag(key):
        return "{{ ." + key + " }}" if go else "{{" + key + "}}"

    def templates():
        return {"template": _template(random, name, tag)} | _some(random, {"templatePatch": _patch(random, tag)}, 0.5)

    policy = {
        "applicationsSync": random.choice(["create-only", "create-update", "create-delete", "sync"]),
        "preserveResourcesOnDeletion": True,
    }
    settings = {
        "syncPolicy": _some(random, policy, 0.6),
        "preservedFields": {"labels": ["zone"], "annotations": ["by/hand"]},
        "ignoreApplicationDifferences": _ignore_rules(random, name),
    }
    own = _some(random, {"template": _own_template(random, tag)}, 0.3)
    common = {"goTemplate": go} | _some(random, settings, 0.55)
    first = templates()
    second = templates() if random.random() < 0.6 else first
    return [common | each | {"generators": [{"list": {"elements": _rows(random)} | own}]} for each in (first, second)]


def edit_by_hand(random, application):
    """Return a merge patch such as a person or another controller would send."""
    annotations = _some(random, {"by/hand": "yes", "notified.notifications.argoproj.io": "{}", "stray": "yes"}, 0.6)
    metadata = {"labels": _some(random, {"zone": "hand", "team": "hand"}), "annotations": annotations}
    if random.random() < 0.2:
        finalizers = application["metadata"].get("finalizers", [])
        metadata["finalizers"] = [*finalizers, "post-delete-finalizer.argocd.argoproj.io/cleanup"]
    spec = _some(random, {"syncPolicy": {"automated": {"prune": True}}, "destination": {"namespace": "hand"}})
    if sources := copy.deepcopy(application["spec"].get("sources")):
        sources[0]["targetRevision"] = "hand"
        spec["sources"] = sources
    else:
        spec["source"] = {"targetRevision": "hand"}
    return {"metadata": metadata, "spec": spec}
