"""Rows that only the controller knows in full: nothing is shown that the Application does not prove."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.app_sets.templates import UnknownSpan, match_partial_text
from gateway.errors import SourceUnavailable
from gateway.model.installation import Installation
from tests.app_sets.sets import app, directories, listed, matrix, merge, spec

PULLS = {"pullRequest": {"gitea": {"owner": "o"}, "values": {"team": "web", "from": "{{ .author }}"}}}
PLUGIN = {"plugin": {"configMapRef": {"name": "p"}}}


async def test_a_pull_request_is_read_off_the_application(evaluate):
    template = {"labels": {"pr": "{{ .number }}"}, "source": {"targetRevision": "{{ .head_sha }}"}}
    evaluation = await evaluate(
        spec("{{ .branch }}-{{ .number }}", PULLS, namespace="{{ .title | lower }}", **template)
    )
    live = app("fix-login-12", labels={"pr": "12"}, source={"targetRevision": "abc"})
    answer = evaluation.values_for(live)
    assert answer.values == {"branch": "fix-login", "number": "12", "head_sha": "abc", "values": {"team": "web"}}
    assert (answer.generator, answer.complete) == ("pullRequest", False)
    assert "pullRequest" in answer.reason
    assert (evaluation.generates(live), evaluation.destination_namespace(live)) == (None, None)
    with pytest.raises(SourceUnavailable, match="pullRequest"):
        evaluation.names()


@pytest.mark.parametrize("kind", ["pullRequest", "scmProvider", "plugin", "clusterDecisionResource"])
@pytest.mark.parametrize("go", [True, False])
async def test_a_name_that_divides_in_two_ways_proves_nothing(evaluate, kind, go):
    other = "number" if kind == "pullRequest" else "sha"
    name = "{{.branch}}-{{." + other + "}}"
    evaluation = await evaluate(spec(name if go else name.replace(".", ""), {kind: {}}, go=go))
    assert evaluation.values_for(app("a-b")).values.items() >= {"branch": "a", other: "b"}.items()
    assert not {"branch", other} & set(evaluation.values_for(app("a-b-c")).values or ())


async def test_an_app_that_contradicts_the_template_proves_nothing(evaluate):
    template = spec("pr-{{ .number }}", PULLS, namespace="pr-{{ .number }}")
    answer = (await evaluate(template)).values_for(app("pr-1", namespace="pr-2"))
    assert (answer.values, answer.complete) == (None, False)
    exempt = template | {"ignoreApplicationDifferences": [{"jsonPointers": ["/spec/destination"]}]}
    assert (await evaluate(exempt)).values_for(app("pr-1", namespace="pr-2")).values["number"] == "1"


async def test_a_field_that_the_patch_may_have_replaced_proves_nothing(evaluate):
    patch = "{{ if .labels }}\nspec:\n  destination:\n    namespace: preview\n{{ end }}"
    evaluation = await evaluate(spec("pr-{{ .number }}", PULLS, namespace="{{ .branch }}", templatePatch=patch))
    assert evaluation.values_for(app("pr-1", namespace="preview")).values == {"number": "1", "values": {"team": "web"}}


async def test_the_known_half_of_a_matrix_is_matched_by_name(evaluate):
    services = listed({"svc": "api", "port": 1}, {"svc": "api-v2", "port": 2}, {"svc": "web", "port": 3})
    evaluation = await evaluate(spec("{{ .svc }}-{{ .number }}", matrix(services, {"pullRequest": {}})))
    assert evaluation.values_for(app("web-7")).values == {"svc": "web", "port": 3, "number": "7"}
    assert evaluation.values_for(app("api-v2-7")).values is None  # api with "v2-7" fits too
    assert evaluation.generates(app("cache-7")) is False


async def test_what_a_plugin_could_override_is_not_shown(evaluate):
    known = listed({"id": "a", "tier": "base"})
    for generator, expected in (
        (matrix(known, PLUGIN), {"id", "tier", "generator"}),
        (matrix(PLUGIN, known), {"id", "generator"}),
        (merge(["id"], known, PLUGIN), {"id"}),
    ):
        answer = (await evaluate(spec("{{ .id }}", generator))).values_for(app("a"))
        assert (set(answer.values), answer.complete) == (expected, False)


async def test_a_second_generator_that_needs_an_unknown_row_is_unknown(evaluate):
    second = {"git": {"repoURL": "{{ .url }}", "files": [{"path": "app.yaml"}]}}
    evaluation = await evaluate(spec("{{ .repository }}.{{ .env }}", matrix({"scmProvider": {}}, second)))
    assert evaluation.values_for(app("shop.dev")).values == {"repository": "shop", "env": "dev"}


async def test_clusters_without_secrets_say_why(evaluate):
    blind = Installation("lab", secrets_error="the gateway may not list Secrets")
    name = '{{ .name }}.{{ index .metadata.labels "example.test/env" }}'
    evaluation = await evaluate(spec(name, {"clusters": {"values": {"k": "v"}}}), blind)
    answer = evaluation.values_for(app("eu-1.prod"))
    assert answer.values == {"name": "eu-1", "metadata": {"labels": {"example.test/env": "prod"}}, "values": {"k": "v"}}
    assert not answer.complete
    assert "may not list Secrets" in answer.reason
    assert evaluation.generates(app("eu-1.prod")) is None


@pytest.mark.parametrize("call", ["randAlpha 5", "now | unixEpoch", 'genPrivateKey "rsa"', "keys . | first"])
async def test_a_name_that_cannot_be_reproduced_says_so(evaluate, call):
    evaluation = await evaluate(spec("{{ .id }}-{{ " + call + " }}", listed({"id": "a", "k": 1}, {"id": "b", "k": 2})))
    answer = evaluation.values_for(app("b-xyzzy"))
    assert (answer.values, answer.complete) == ({"id": "b", "k": 2}, False)
    assert call.split()[0] in answer.reason
    assert evaluation.generates(app("b-xyzzy")) is None


async def test_rows_that_fight_over_a_shared_map_leave_it_unknown(evaluate):
    base = matrix(listed({"m": {"k": 0, "j": 0}}), listed({"id": "a"}, {"id": "b"}))
    overrides = listed({"id": "a", "m": {"k": 1}}, {"id": "b", "m": {"k": 2}})
    answer = (await evaluate(spec("{{ .id }}", merge(["id"], base, overrides)))).values_for(app("a"))
    assert (answer.values, answer.complete) == ({"id": "a", "m": {"j": 0}}, False)


async def test_an_app_from_a_submodule_is_not_called_undeclared(evaluate, repository):
    repository.commit(
        "Files", {".gitmodules": '[submodule "x"]\n\tpath = apps/shared\n', "apps/a/x": "", "own/b/x": ""}
    )
    reaching = await evaluate(spec("{{ .path.basename }}", directories(repository.url, "apps/*")))
    assert (reaching.generates(app("a")), reaching.generates(app("shared"))) == (True, None)
    assert "submodule" in reaching.values_for(app("shared")).reason
    assert (await evaluate(spec("{{ .path.basename }}", directories(repository.url, "own/*")))).names() == {"b"}


@given(st.lists(st.tuples(st.text("ab-", max_size=3), st.text("ab-", max_size=2)), min_size=1, max_size=4))
def test_a_fit_never_proves_a_wrong_value(parts):
    pattern = ("", *(piece for n, (_, literal) in enumerate(parts) for piece in (UnknownSpan((str(n),)), literal)))
    proven = match_partial_text(pattern, "".join(value + literal for value, literal in parts))
    assert proven.items() <= {(str(n),): value for n, (value, _) in enumerate(parts)}.items()
    assert proven or len(parts) > 1
