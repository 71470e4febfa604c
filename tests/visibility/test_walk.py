"""No path through the schema shows a member of one team anything of another's."""

import base64
import json
import re
from collections import defaultdict
from types import SimpleNamespace

import graphql
import pytest

from tests.lab.argocd_api import ScriptedArgoCd
from tests.lab.git import Repository
from tests.lab.palette_api import PaletteServer
from tests.ledger.following import first_cursor, until_error
from tests.preview.previewing import PULL
from tests.subscriptions.objects import REPO
from tests.visibility import teams
from tests.visibility.past import add_gap, history
from tests.visibility.past import staged_with_past as staged
from tests.visibility.rollbacks import rolled_back
from tests.visibility.teams import MINE, THEIRS
from tests.visibility.walk import Walk

NAMES_NO_APP = {"gitOpsPlanes", "_service"}
VALUES = ("azure-value-1", "azure-parameter", "azure-row", "crimson-missing", "azure.yaml sets")
DERIVED = ("azure-built", "Release 2")
FROM_THE_REPOSITORY = VALUES + DERIVED
NEEDS_A_CLUSTER = ("GitOpsActionPayload.", "GitOpsChangeSet.", "GitOpsChange.")


@pytest.fixture(autouse=True)
def every_error(monkeypatch):
    """Lifts the limit on a reply's errors. Which ones it leaves out depends on timing, and any of them could leak."""
    monkeypatch.setattr("gateway.graph.execution.replies.MAX_ERRORS", 10**6)


@pytest.fixture(scope="module")
def shared(tmp_path_factory, issuer):
    """The repository's commits, and the settings of a gateway that reads it and Palette."""
    repository = Repository(tmp_path_factory.mktemp("git") / "fleet.git", REPO)
    commits = teams.fill(repository)
    with ScriptedArgoCd() as argocd, PaletteServer() as palette:
        for team, uid in teams.UIDS.items():
            palette.add(uid, state=f"{team}-state", tiers={f"{team}-tier": None})
        settings = issuer.settings | {
            "git_mirror": [f"{REPO}={repository.folder}"],
            "argocd_url": [argocd.url],
            "palette_url": palette.url,
            "palette_key": palette.api_key,
            "palette_project": ["*=Default"],
            **dict.fromkeys(("max_selections", "max_tokens", "max_aliases"), 20_000),
            "max_cost": 10**12,
            "max_depth": 40,
        }
        yield SimpleNamespace(commits=commits, proposed=repository.git("rev-parse", PULL), settings=settings)


@pytest.fixture(scope="module")
def worlds(tmp_path_factory, issuer, shared):
    """One gateway with both teams, and one where the other team never existed."""
    commits, settings = shared.commits, shared.settings

    def world(*, with_theirs):
        return [*teams.world(commits, with_theirs=with_theirs), rolled_back(commits)]

    with (
        staged(
            tmp_path_factory.mktemp("both"), world(with_theirs=True), history(commits, with_theirs=True), **settings
        ) as both,
        staged(
            tmp_path_factory.mktemp("alone"), world(with_theirs=False), history(commits, with_theirs=False), **settings
        ) as alone,
    ):
        add_gap(both)
        add_gap(alone)
        member, admin = issuer.token("member", groups=[MINE]), issuer.token("admin", groups=["admins"])
        schema = graphql.build_client_schema(both.client.reply(graphql.get_introspection_query(), admin)["data"])
        samples = teams.SAMPLES | {"commit": [commits[1], *teams.SAMPLES["commit"]]}
        yield SimpleNamespace(
            samples=samples, both=both.client, alone=alone.client, member=member, admin=admin, schema=schema
        )


def ask(client, token, probe):
    """The replies. Where a warning repeats a name that the probe itself gave, that tells nothing, so it is removed."""
    replies = replies_to(client, token, probe)
    for warning in (each for reply in replies for each in reply.get("extensions", {}).get("warnings", ())):
        if warning["code"] == "UNKNOWN_NAME":
            assert json.dumps(warning["value"]) in json.dumps(probe.variables), probe
            warning["message"] = warning["message"].replace(f'"{warning.pop("value")}"', "", 1)
    return replies


def replies_to(client, token, probe):
    if not probe.document.startswith("subscription"):
        return [client.reply(probe.document, token, **probe.variables)]
    if probe.root == "gitOpsEventRecorded":
        return ask_for_recorded_events(client, token, probe)
    with client.subscribe(probe.document, token, **probe.variables) as stream:
        replies = []
        while (message := stream.message())["type"] == "next":
            replies.append(message["payload"])
            if message["payload"]["data"]["gitOpsAppChanged"]["type"] == "SNAPSHOT_END":
                return sorted(replies, key=json.dumps)
        return [{"errors": message["payload"]}]


def ask_for_recorded_events(client, token, probe):
    """Every event from the ledger's start. Cursors are left out, since each ledger encrypts them with its own key."""
    document = probe.document
    if "Recorded(after:" not in document:
        with_arguments = re.sub(r"gitOpsEventRecorded(?!\()", "gitOpsEventRecorded()", document)
        document = with_arguments.replace("Recorded(", f'Recorded(after: "{first_cursor(client)}" ')
    with client.subscribe(document, token, **probe.variables) as stream:
        replies, _, message = until_error(stream)
    for reply in replies:
        (reply["data"] or {}).get("gitOpsEventRecorded", {}).pop("cursor", None)
    return [*replies, {"errors": [{"message": message}]}]


def readable(replies):
    """As text, with cursors opened."""
    text = json.dumps(replies)
    cursors = re.findall(r'[cC]ursor": "([^"]+)"', text)
    return " ".join([text, *(base64.urlsafe_b64decode(cursor).decode() for cursor in cursors)])


def timeless(replies):
    """As text, with each reply's errors sorted: the ledger's fields are read in threads, and end in any order."""
    replies = [
        reply | {"errors": sorted(reply.get("errors", ()), key=json.dumps)} if isinstance(reply, dict) else reply
        for reply in replies
    ]
    # A report's period ends at the present, which moves on between two requests.
    return re.sub(r'(lastContactAt|until|knownDays|deploysPerDay)": [^,}]+', "", json.dumps(replies))


def in_any_order(replies):
    """As `timeless`, without the order of errors or the example that one names: both depend on what was cached."""

    def messages(reply):
        return sorted({re.sub(r"such as \S+", "", error["message"]) for error in reply.get("errors", ())})

    return timeless([[reply.get("data"), messages(reply)] for reply in replies])


def followed(value):
    """The joins that led to something."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if inner:
                yield f"{value.get('__typename')}.{key.rpartition('__')[2]}"
                yield from followed(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from followed(inner)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_no_path_shows_the_other_team_and_an_administrator_finds_it_on_every_one(worlds):
    walk = Walk(worlds.schema, worlds.samples)
    reached, found_by_admin = set(), defaultdict(str)
    for probe in walk.probes():
        replies = ask(worlds.both, worlds.member, probe)
        assert all("data" in reply for reply in replies) or probe.document.startswith("subscription"), replies
        assert THEIRS not in readable(replies), probe
        # Counts, page info and errors can tell without naming: they must be as if the other team did not exist.
        assert timeless(replies) == timeless(ask(worlds.alone, worlds.member, probe)), probe
        reached.update(followed(replies))
        if THEIRS not in found_by_admin[probe.root] or len(probe.document) > 3_000:
            found_by_admin[probe.root] += readable(ask(worlds.both, worlds.admin, probe))

    assert {edge for edge in walk.edges - reached if not edge.startswith(NEEDS_A_CLUSTER)} == set()
    blind = {root for root, text in found_by_admin.items() if THEIRS not in text}
    assert blind == NAMES_NO_APP | {"gitOpsDiff", *worlds.schema.mutation_type.fields}
    everything = " ".join(found_by_admin.values())
    for marker in (
        "shop",
        "value-1",
        "parameter",
        "row",
        "missing",
        "gone",
        "trouble",
        "unmatched",
        "version",
        "tier",
        "deleted",
    ):
        assert f"{THEIRS}-{marker}" in everything


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_no_path_tells_even_an_administrator_of_objects_that_argo_cd_does_not_manage(worlds, shared, tmp_path_factory):
    managed = teams.managed(shared.commits)
    with (
        staged(tmp_path_factory.mktemp("with"), managed + teams.unmanaged(shared.commits), **shared.settings) as mixed,
        staged(tmp_path_factory.mktemp("without"), managed, **shared.settings) as clean,
    ):
        assert len(mixed.fleet.planes["files"].apps) == len(clean.fleet.planes["files"].apps) + 3
        assert mixed.client.data('{ gitOpsApp(name: "azure-away") { namespace } }', worlds.admin)
        for probe in Walk(worlds.schema, worlds.samples).probes():
            replies = [in_any_order(ask(stage.client, worlds.admin, probe)) for stage in (mixed, clean)]
            assert replies[0] == replies[1], probe


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_with_strict_values_no_reply_depends_on_a_repository_that_the_caller_may_not_get(
    worlds, shared, issuer, tmp_path_factory
):
    """A field that reads a repository without calling gateway.joins.gate fails here."""
    other = Repository(tmp_path_factory.mktemp("other") / "fleet.git", REPO)
    other.commit("Something else", {"README": "nothing"})
    objects, settings = teams.world(shared.commits, with_theirs=False), shared.settings | {"strict_values": True}
    other_settings = settings | {"git_mirror": [f"{REPO}={other.folder}"]}
    token, seen_by_admin = issuer.token("no-repositories"), ""
    with (
        staged(tmp_path_factory.mktemp("real"), objects, **settings) as real,
        staged(tmp_path_factory.mktemp("replaced"), objects, **other_settings) as replaced,
    ):
        for probe in Walk(worlds.schema, worlds.samples).probes():
            if len(probe.document) > 3_000:  # the administrator goes first, and so fills the caches
                seen_by_admin += readable(ask(real.client, worlds.admin, probe))
            replies = [in_any_order(ask(stage.client, token, probe)) for stage in (real, replaced)]
            assert replies[0] == replies[1], probe
            assert not any(marker in replies[0] for marker in FROM_THE_REPOSITORY), probe
    assert [marker for marker in FROM_THE_REPOSITORY if marker not in seen_by_admin] == []


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_by_default_no_reply_depends_on_values_that_the_caller_may_not_get(worlds, shared, issuer, tmp_path_factory):
    """A field or a filter that reads values, and asks only for the right to what is derived from them, fails here."""
    other = Repository(tmp_path_factory.mktemp("other") / "fleet.git", REPO)
    other_commits = teams.fill(other, other_values=True)
    token, seen, seen_by_admin = issuer.token("no-repositories"), "", ""

    def world(commits, **settings):
        objects, past = teams.world(commits, with_theirs=True), history(commits, with_theirs=True)
        return staged(tmp_path_factory.mktemp("world"), objects, past, **shared.settings | settings)

    def without_commit_ids(stage, commits, probe):
        text = json.dumps(ask(stage.client, token, probe))  # Errors are sorted afterwards, since ids would order them.
        for number, commit in enumerate(commits):
            text = re.sub(f"{commit[:7]}[0-9a-f]*", f"commit-{number}", text)
        return re.sub(r'committedAt": "[^"]+"', "", in_any_order(json.loads(text)))

    with world(shared.commits) as real, world(other_commits, git_mirror=[f"{REPO}={other.folder}"]) as replaced:
        for probe in Walk(worlds.schema, teams.SAMPLES).probes():
            if len(probe.document) > 3_000:  # the administrator goes first, and so fills the caches
                seen_by_admin += readable(ask(real.client, worlds.admin, probe))
            reply = without_commit_ids(real, [*shared.commits, shared.proposed], probe)
            assert reply == without_commit_ids(replaced, [*other_commits, other.git("rev-parse", PULL)], probe), probe
            seen += reply
    assert [marker for marker in FROM_THE_REPOSITORY if marker in seen] == list(DERIVED)
    assert [marker for marker in FROM_THE_REPOSITORY if marker not in seen_by_admin] == []


def test_the_walk_takes_up_new_fields_and_fails_on_what_it_cannot_fill():
    def probes(field):
        roots = "type Query { all: Thing } type Mutation { a: Int } type Subscription { a: Int }"
        schema = graphql.build_schema(f"{roots} type Thing {{ {field} }}")
        return list(Walk(schema, teams.SAMPLES).probes())

    assert any("novel(hint:" in probe.document for probe in probes("novel(hint: String): String"))
    with pytest.raises(AssertionError, match="cannot fill the required riddle"):
        probes("novel(riddle: String!): String")


def test_an_administrators_cursor_opens_nothing(worlds):
    page = "query($after: String) { gitOpsApps(after: $after) { totalCount edges { cursor node { id } } } }"
    for edge in worlds.both.data(page, worlds.admin)["edges"]:
        seen = worlds.both.data(page, worlds.member, after=edge["cursor"])
        assert seen == worlds.alone.data(page, worlds.member, after=edge["cursor"])


def test_metrics_and_health_name_no_app(worlds):
    worlds.both.reply("{ gitOpsApps { nodes { helmValues { complete } findings { kind } } } }", worlds.admin)
    text = "".join(worlds.both.http.get(path).raise_for_status().text for path in ("/metrics", "/healthz", "/readyz"))
    assert "gateway_store_objects" in text
    assert not re.search(f"{MINE}|{THEIRS}", text)
