"""What an evaluation says about an app when every row is known, or a source is broken."""

import pytest

from gateway.app_sets import AppSetValues
from gateway.app_sets.evaluator import AppSetEvaluator
from gateway.errors import Forbidden, InvalidSourceData, SourceUnavailable
from gateway.model.installation import Installation, Project, RepoSecret
from tests.app_sets.sets import app, app_set, directories, files, listed, matrix, merge, spec
from tests.lab.processes import LOOPBACK, free_port

BY_FILE = '{{ .path.filename | trimSuffix ".yaml" }}'


async def test_a_parameter_that_the_name_omits_is_found(evaluate):
    teams, services = listed({"team": "pay-eu", "tier": "gold"}), listed({"svc": "api", "tier": "base"}, {"svc": "web"})
    evaluation = await evaluate(spec("{{.team}}-{{.svc}}", matrix(teams, services)))
    found = evaluation.values_for(app("pay-eu-api"))
    assert found.values == {"team": "pay-eu", "svc": "api", "tier": "gold"}
    assert (found.generator, found.complete, found.reason) == ("matrix", True, None)
    assert evaluation.names() == {"pay-eu-api", "pay-eu-web"}


async def test_an_upgrade_of_argo_cd_changes_the_rows_of_an_unchanged_file(evaluate, repository):
    repository.commit("Add", {"none.yaml": "[]"})
    by_file = spec(BY_FILE, files(repository.url, "none.yaml"))
    for version, names in ("v3.1.9", {"none"}), ("v3.2.0", set()):
        evaluation = await evaluate(by_file, Installation("lab", in_cluster=False, argocd_version=version))
        assert evaluation.names() == names


@pytest.mark.parametrize(("version", "value"), [("v3.3.6", "prod"), ("v3.4.0", "<no value>"), (None, "<no value>")])
async def test_the_first_row_of_a_matrix_renders_the_seconds_values_only_before_3_4(evaluate, version, value):
    both = matrix(listed({"env": "prod"}), {"clusters": {"values": {"env": "{{ .env }}"}}})
    evaluation = await evaluate(spec("{{ .name }}", both), Installation("lab", argocd_version=version))
    assert evaluation.values_for(app("in-cluster")).values["values"] == {"env": value}


BY_LABEL = {"matchExpressions": [{"key": "values.env", "operator": "Exists"}]}


@pytest.mark.parametrize(
    ("generator", "differs"),
    [
        (matrix(listed({"env": "prod"}), {"clusters": {"values": {"env": "{{ .env }}"}}}), True),
        (matrix(listed({"env": "prod"}), {"clusters": {"values": {"env": "{{ .name }}"}}}), False),
        ({"clusters": {"values": {"env": "prod"}}, "selector": BY_LABEL}, True),
        ({"clusters": {}, "selector": {"matchLabels": {"name": "in-cluster"}}}, False),
        ({"clusters": {"flatList": True, "selector": {"matchLabels": {"no": "cluster"}}}}, True),
    ],
)
async def test_a_row_that_depends_on_an_unknown_release_is_incomplete(evaluate, generator, differs):
    for version in ("v3.4.0", "before 3.5"):
        evaluation = await evaluate(spec("one", generator), Installation("lab", argocd_version=version))
        reason = evaluation.values_for(app("one")).reason or ""
        assert ("release is not known" in reason) is (differs and version == "before 3.5")


async def test_an_empty_list_may_be_a_row_under_an_unknown_release(evaluate, repository):
    repository.commit("Add", {"none.yaml": "[]"})
    installation = Installation("lab", projects={"default": Project("argocd", "default", ("*",))})
    evaluation = await evaluate(spec(BY_FILE, files(repository.url, "none.yaml")), installation)
    assert "release is not known" in evaluation.values_for(app("none")).reason


async def test_values_that_an_unknown_row_renders_are_incomplete_and_no_error(evaluate):
    both = matrix({"pullRequest": {}}, {"scmProvider": {"values": {"from": "{{ .title }}"}}})
    evaluation = await evaluate(spec("{{ .number }}", both), Installation("lab", argocd_version="v3.3.6"))
    answer = evaluation.values_for(app("7"))
    assert (answer.values, answer.complete) == ({"number": "7"}, False)


async def test_an_app_that_no_row_makes_is_undeclared(evaluate):
    evaluation = await evaluate(spec("{{ .id }}", listed({"id": "a"})))
    assert (evaluation.generates(app("a")), evaluation.generates(app("b"))) == (True, False)
    assert evaluation.values_for(app("b")) == AppSetValues(
        None, None, False, "ApplicationSet argocd/fleet no longer generates this app"
    )
    assert evaluation.destination_namespace(app("b")) is None


async def test_rows_with_one_name_give_only_what_they_share(evaluate):
    evaluation = await evaluate(spec("{{ .id }}", listed({"id": "a", "n": 1, "k": 0}, {"id": "a", "n": True, "k": 0})))
    answer = evaluation.values_for(app("a"))
    assert (answer.values, answer.complete) == ({"id": "a", "k": 0}, False)
    assert "several rows" in answer.reason
    assert (evaluation.generates(app("a")), evaluation.destination_namespace(app("a"))) == (True, None)


async def test_values_are_masked_but_names_are_rendered_from_the_real_ones(git, unrestricted):
    evaluator = AppSetEvaluator(git, lambda values: dict.fromkeys(values, "***"))
    for generator, name in (listed({"branch": "a"}), "a"), ({"pullRequest": {}}, "b"):
        evaluation = await evaluator.evaluate(app_set(spec("{{ .branch }}", generator)), unrestricted)
        assert evaluation.values_for(app(name)).values == {"branch": "***"}


async def test_a_template_that_changes_its_parameters_does_not_change_the_answer(evaluate):
    evaluation = await evaluate(spec('{{ $_ := set . "id" "b" }}{{ .id }}', listed({"id": "a"}), namespace="{{ .id }}"))
    assert evaluation.values_for(app("b")).values == {"id": "a"}
    assert evaluation.destination_namespace(app("b")) is None


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"jsonPointers": ["/spec/destination/namespace"]}, None),
        ({"jsonPointers": ["/spec/destination"], "name": "a"}, None),
        ({"jqPathExpressions": [".spec.destination.namespace"]}, None),
        ({"jqPathExpressions": ['.spec["destination"]']}, None),
        ({"jqPathExpressions": [".spec.source, .spec.destination"]}, None),
        ({"jsonPointers": ["/spec/destination"], "name": "other"}, "ns-a"),
        ({"jsonPointers": ["/spec/destination/name"], "jqPathExpressions": [".spec.sources[] | .path"]}, "ns-a"),
    ],
)
async def test_an_exempt_namespace_raises_no_alarm(evaluate, rule, expected):
    exempting = spec("{{ .id }}", listed({"id": "a"}), namespace="ns-{{ .id }}", ignoreApplicationDifferences=[rule])
    assert (await evaluate(exempting)).destination_namespace(app("a")) == expected


async def test_an_unparsable_file_costs_only_its_own_app(evaluate, repository):
    repository.commit("Files", {"a.yaml": "n: 1\n", "b.yaml": "k: 1\nsecret: [hunter2\n", "c.yaml": "x: 'open\n"})
    evaluation = await evaluate(spec(BY_FILE, files(repository.url, "*.yaml")))
    assert evaluation.values_for(app("a")).complete
    for name, place in ("b", "b.yaml, line 3"), ("c", "c.yaml, line 2"), ("unmatched", "b.yaml, line 3"):
        error = evaluation.values_for(app(name))
        assert isinstance(error, InvalidSourceData)
        assert place in str(error)
        assert "hunter2" not in str(error)
        assert isinstance(evaluation.generates(app(name)), InvalidSourceData)
    with pytest.raises(InvalidSourceData, match=r"b\.yaml"):
        evaluation.names()


async def test_an_unparsable_override_costs_the_rows_it_could_override(evaluate, repository):
    repository.commit("Files", {"a.yaml": "id: a\nk: 2\n", "b.yaml": "id: [\n"})
    base = listed({"id": "a", "k": 1}, {"id": "b", "k": 1})
    evaluation = await evaluate(spec("{{ .id }}", merge(["id"], base, files(repository.url, "*.yaml"))))
    assert evaluation.values_for(app("a")).values["k"] == 2
    assert "b.yaml" in str(evaluation.values_for(app("b")))


async def test_a_remote_that_is_down_or_disallowed_costs_only_the_apps_that_need_it(evaluate, repository):
    repository.commit("Files", {"web/x": ""})
    urls = {"up": repository.url, "down": f"git://{LOOPBACK}:{free_port()}/x.git", "barred": "https://git.invalid/x"}
    teams = listed(*({"team": team, "url": url} for team, url in urls.items()))
    evaluation = await evaluate(spec("{{ .team }}-{{ .path.path }}", matrix(teams, directories("{{ .url }}", "*"))))
    assert evaluation.values_for(app("up-web")).complete
    assert isinstance(evaluation.values_for(app("down-web")), SourceUnavailable)
    assert isinstance(evaluation.destination_namespace(app("down-web")), SourceUnavailable)
    assert isinstance(evaluation.values_for(app("barred-web")), Forbidden)


async def test_an_error_quotes_no_parameter(evaluate):
    rows = listed({"id": "a"}, {"id": "b", "token": "hunter2"})
    evaluation = await evaluate(spec("{{ .id }}{{ if .token }}{{ fail .token }}{{ end }}", rows))
    assert evaluation.values_for(app("a")).complete
    expected = "ApplicationSet argocd/fleet: rendering metadata.name: the function fail failed"
    assert str(evaluation.values_for(app("b"))) == expected


async def test_projects_restrict_what_is_read_and_what_is_shown(evaluate, repository):
    repository.commit("Files", {"a.yaml": "project: inside\n", "b.yaml": "project: outside\n", "c.yaml": "["})
    projects = {"inside": Project("argocd", "inside", (repository.url,)), "outside": Project("argocd", "outside")}
    installation, generator = Installation("lab", projects=projects), files(repository.url, "*.yaml")

    evaluation = await evaluate(spec(BY_FILE, generator, project="{{ .project }}"), installation)
    assert evaluation.values_for(app("a", project="inside")).complete
    for name in "ab":
        denied = evaluation.values_for(app(name, project="outside"))
        assert (denied.values, denied.complete) == (None, False)
        assert "does not admit" in denied.reason
        assert evaluation.destination_namespace(app(name, project="outside")) is None
    assert "c.yaml" in str(evaluation.values_for(app("c", project="inside")))
    assert "c.yaml" not in str(evaluation.values_for(app("c", project="outside")))

    evaluation = await evaluate(spec(BY_FILE, generator, project="outside"), installation)
    assert isinstance(evaluation.values_for(app("a", project="outside")), Forbidden)
    nobody_admits = Installation("lab", projects={"outside": projects["outside"]})
    evaluation = await evaluate(spec(BY_FILE, generator, project="{{ .project }}"), nobody_admits)
    assert isinstance(evaluation.values_for(app("a", project="outside")), Forbidden)


async def test_a_templated_project_gets_no_scoped_credentials(evaluate, repository, git, monkeypatch):
    repository.commit("Files", {"a.yaml": ""})
    secrets = (RepoSecret("scoped", repository.url, project="inside"), RepoSecret("shared", "git://", is_prefix=True))
    installation = Installation("lab", projects={"inside": Project("argocd", "inside")}, repo_secrets=secrets)
    offered, remote = [], git.remote
    monkeypatch.setattr(git, "remote", lambda *given: offered.append(given[2].repo_secrets) or remote(*given))
    for project in "{{ .project }}", "inside":
        evaluation = await evaluate(spec(BY_FILE, files(repository.url, "*"), project=project), installation)
        assert evaluation.values_for(app("a", project="inside")).complete
    assert offered == [secrets[1:], secrets]


@pytest.mark.parametrize(
    "broken",
    [
        {"generators": "none"},
        {"generators": [{"future": {}}]},
        {"generators": [{"list": []}]},
        {"generators": [{"list": {"elements": [1]}}]},
        {"generators": [{"git": {}}]},
        {"generators": [{"matrix": {"generators": [{}, {}]}}]},
        {"generators": [matrix(listed({"id": "a"}), {"list": "{{ .id }}"})]},
        {"generators": [matrix(listed({"id": "a"}), {"plugin": ["{{ .id }}"]})]},
        {"generators": [listed({"id": "a"}) | {"selector": {"matchLabels": []}}]},
        # The controller panics on this one, and so leaves no verdict to compare with.
        {"generators": [matrix(listed({"id": "a", "values": {"k": "1"}}), {"clusters": {"values": {"j": "2"}}})]},
        {"template": {"metadata": {"name": 1}}},
        {"template": {"metadata": {"name": "{{ .id"}}},
        {"templatePatch": "metadata: ["},
        {"goTemplateOptions": ["missingkey=sometimes"]},
    ],
)
async def test_a_malformed_spec_is_an_error(evaluate, broken):
    evaluation = await evaluate(spec("{{ .id }}", listed({"id": "a"})) | broken)
    assert isinstance(evaluation.values_for(app("a")), InvalidSourceData)
