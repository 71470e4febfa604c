"""The same sets, run by the gateway and by the real ApplicationSet controller."""

import asyncio
import json
from dataclasses import dataclass

import pytest

from gateway.app_sets import Evaluation
from gateway.app_sets.evaluator import AppSetEvaluator
from gateway.errors import InvalidSourceData
from gateway.model.application_decoding import decode_application
from gateway.model.installation import Installation
from gateway.model.installation_decoding import decode_project, decode_secret
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from tests.app_sets import awkward, sets
from tests.lab import tools
from tests.lab.argocd import APP_SETS, APPLICATIONS, SET_CONTROLLER
from tests.lab.fleet import ARGO, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.lab.releases import argocd_is_before, skip_before

PROJECT = "parameters"
LABEL = {"parameters-test": "yes"}
OURS = "?labelSelector=parameters-test"
SECRETS = "/api/v1/namespaces/argocd/secrets"
PROJECTS = "/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects"
# Asked of the controller in the legacy mode, beside the keys that the gateway reports.
OTHER_LEGACY_KEYS = (
    *("id", "k", "path", "path[0]", "path[1]", "path[2]", "path.path", "path.segments", "path.filename", "p.path"),
    *("values", "values.k", "values.own", "empty.map", "empty.list", "empty.nothing", "n", "n.0", "n.1.k", "project"),
    *("metadata.labels.env", "metadata.annotations.note", "envs.0.env", "keys.false", "merged.b.c"),
)


@dataclass
class Outcome:
    evaluation: Evaluation
    legacy_keys: list[str] | None
    applications: list[dict]
    error: str | None


def _secrets(server):
    for number, (name, cluster) in enumerate(awkward.CLUSTERS.items()):
        labels = {"argocd.argoproj.io/secret-type": "cluster", **LABEL, **cluster["labels"]}
        keys = {"name": name, "server": f"{server}/{number}", "config": "{}", "project": cluster.get("project", "")}
        metadata = {"labels": labels, "annotations": cluster.get("annotations", {})}
        yield resource("v1", "Secret", f"parameters-{number}", "argocd", **metadata) | {"stringData": keys}


def _prepared(case, spec):
    """The spec, under names of its own and with apps that cost the application controller nothing."""
    spec = json.loads(json.dumps(spec).replace('"own-', f'"parameters-{case}-own-'))
    metadata = spec["template"]["metadata"]
    metadata |= {"name": f"parameters-{case}-{metadata['name']}", "labels": LABEL}
    metadata["annotations"] = {"argocd.argoproj.io/skip-reconcile": "true"}
    spec["template"]["spec"]["project"] = PROJECT
    return spec | {"syncPolicy": {"preserveResourcesOnDeletion": True}}


async def _evaluate(specs, installation):
    async with GitStore(GitOptions(allow=(GitDaemon.ALLOW,))) as git:
        evaluator = AppSetEvaluator(git, lambda values: values)
        return {case: await evaluator.evaluate(sets.app_set(spec, case), installation) for case, spec in specs.items()}


def _legacy_keys(evaluation):
    try:
        rows = [evaluation.values_for(sets.app(name, project=PROJECT)).values for name in evaluation.names()]
    except InvalidSourceData:
        rows = []
    return sorted({*OTHER_LEGACY_KEYS, *(key for row in rows for key in row)})


def run_both(kubernetes, specs, parameters=None):
    def items(path):
        return kubernetes.request("GET", path)[1]["items"]

    def verdicts():
        conditions = {
            item["metadata"]["name"]: {c["type"]: c for c in item.get("status", {}).get("conditions", ())}
            for item in items(APP_SETS + OURS)
        }
        errors = {name: found["ErrorOccurred"] for name, found in conditions.items() if "ErrorOccurred" in found}
        return len(errors) == len(specs) and errors

    secrets = items(f"{SECRETS}?labelSelector=argocd.argoproj.io/secret-type=cluster")
    installation = Installation(
        "lab",
        projects={PROJECT: decode_project(json.dumps(items(PROJECTS + OURS)[0]), "lab")},
        clusters=tuple(decode_secret(json.dumps(secret), "lab") for secret in secrets),
        parameters=parameters or {},
        argocd_version=tools.ARGOCD_VERSION,
    )
    specs = {case: _prepared(case, spec) for case, spec in specs.items()}
    evaluations = asyncio.run(_evaluate(specs, installation))
    keys = {case: None if spec["goTemplate"] else _legacy_keys(evaluations[case]) for case, spec in specs.items()}
    for case, spec in specs.items():
        tags = {f"key-{number}": "{{" + key + "}}" for number, key in enumerate(keys[case] or ())}
        spec["template"]["metadata"]["annotations"] |= tags or {"parameters": "{{ toJson . }}"}
    try:
        kubernetes.create_many(
            resource(ARGO, "ApplicationSet", f"parameters-{case}", "argocd", labels=LABEL) | {"spec": spec}
            for case, spec in specs.items()
        )
        errors = wait_for("the controller's verdicts", verdicts, 240)
        applications = items(APPLICATIONS + OURS)
    finally:
        kubernetes.request("DELETE", APP_SETS + OURS)
        kubernetes.request("DELETE", APPLICATIONS + OURS)
    return {
        case: Outcome(
            evaluations[case],
            keys[case],
            [one for one in applications if one["metadata"]["ownerReferences"][0]["name"] == f"parameters-{case}"],
            error["message"] if (error := errors[f"parameters-{case}"])["status"] == "True" else None,
        )
        for case in specs
    }


@pytest.fixture(scope="module")
def repository(argocd, git_daemon):
    repository, kubernetes = git_daemon.repository("parameters"), argocd.kubernetes
    repository.commit("Awkward files", awkward.FILES)
    project_spec = {"sourceRepos": [repository.url], "destinations": []}
    project = resource(ARGO, "AppProject", PROJECT, "argocd", labels=LABEL) | {"spec": project_spec}
    kubernetes.apply(project, *_secrets(kubernetes.url))
    yield repository
    for collection in (APPLICATIONS, SECRETS, PROJECTS):
        kubernetes.request("DELETE", collection + OURS)


@pytest.fixture(scope="module")
def outcomes(argocd, repository):
    return run_both(argocd.kubernetes, awkward.accepted(repository.url) | awkward.refused(repository.url))


@pytest.fixture(scope="module")
def outcomes_with_new_globbing(argocd, repository):
    # The repo server caches a pattern's files by commit, whatever the mode.
    repository.commit("The same files, for the new globbing", awkward.FILES, branch="new")
    directory = {"new-directory": sets.spec("x", sets.files(repository.url, "apps/*", revision="new"))}
    argocd.stop(SET_CONTROLLER)
    try:
        argocd.start_set_controller("--enable-new-git-file-globbing")
        parameters = {"applicationsetcontroller.enable.new.git.file.globbing": "true"}
        return run_both(argocd.kubernetes, awkward.accepted_with_new_globbing(repository.url) | directory, parameters)
    finally:
        argocd.stop(SET_CONTROLLER)
        argocd.start_set_controller()


def lines(value):
    """As text, since Python takes 1, 1.0 and true for equal."""
    return json.dumps(value, sort_keys=True, indent=1).splitlines()


def assert_same(outcome):
    evaluation = outcome.evaluation
    assert outcome.error is None
    assert outcome.applications
    assert evaluation.names() == {one["metadata"]["name"] for one in outcome.applications}
    for manifest in outcome.applications:
        app, annotations = decode_application(json.dumps(manifest), "lab"), manifest["metadata"]["annotations"]
        answer = evaluation.values_for(app)
        assert (answer.complete, answer.reason, evaluation.generates(app)) == (True, None, True)
        assert evaluation.destination_namespace(app) == app.destination.namespace
        if outcome.legacy_keys is None:
            assert lines(answer.values) == lines(json.loads(annotations["parameters"]))
        else:
            shown = {key: annotations[f"key-{number}"] for number, key in enumerate(outcome.legacy_keys)}
            texts = {key: value for key, value in answer.values.items() if isinstance(value, str)}
            assert texts == {key: text for key, text in shown.items() if text != "{{" + key + "}}"}


def assert_both_give_nothing(outcome):
    assert (outcome.error, outcome.applications, outcome.evaluation.names()) == (None, [], set())


def assert_both_refuse(outcome):
    assert outcome.error
    assert not outcome.applications
    with pytest.raises(InvalidSourceData):
        outcome.evaluation.names()


@pytest.mark.parametrize("case", awkward.accepted(""))
def test_parameters_are_the_controllers(outcomes, case):
    if case == "files-lists-legacy":
        skip_before("3.2", "the rule that a file with an empty list gives no row")
    if case == "clusters-selected" and argocd_is_before("3.4"):
        assert_both_give_nothing(outcomes[case])  # The selector cannot see a cluster's labels.
    else:
        assert_same(outcomes[case])


@pytest.mark.parametrize("case", awkward.refused(""))
def test_what_the_controller_refuses_is_an_error(outcomes, case):
    assert_both_refuse(outcomes[case])


@pytest.mark.parametrize("case", awkward.accepted_with_new_globbing(""))
def test_new_globbing_picks_the_controllers_files(outcomes_with_new_globbing, case):
    assert_same(outcomes_with_new_globbing[case])


def test_new_globbing_refuses_a_pattern_that_matches_a_directory(outcomes_with_new_globbing):
    assert_both_refuse(outcomes_with_new_globbing["new-directory"])
