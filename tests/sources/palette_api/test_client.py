import asyncio
import json
import logging
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import GatewayError, InvalidSourceData, LimitExceeded, SourceUnavailable, StartupError
from gateway.model.palette import decode_palette_app
from gateway.sources.palette_api import (
    ANY_PROJECT,
    Deployment,
    DeploymentKey,
    PaletteApi,
    PaletteOptions,
    Tier,
    client,
    transport,
)
from tests.lab import palette_api
from tests.lab.palette_api import HANG, HANG_UP, LIST, PACK_SECRET, PROJECTS, PaletteServer

pytestmark = pytest.mark.slow


@pytest.fixture
def palette(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_RETRY_SECONDS", 0.01)
    with PaletteServer() as server:
        yield server


def connect(palette, **options):
    usual = {"api_key": palette.api_key, "requests_per_second": 1000, "timeout_seconds": 60, "cache_seconds": 600}
    return PaletteApi(PaletteOptions(palette.url, **usual | options))


def fill(palette, count, project=None):
    """In the tenant's scope by default, where no request goes to finding the project."""
    for number in range(count):
        palette.add(f"u{number}", project=project)
    return [DeploymentKey(project, f"u{number}") for number in range(count)]


async def test_500_apps_cost_11_requests_however_many_ask(palette):
    keys = fill(palette, 500, "Default")
    async with connect(palette) as api:
        answers = await asyncio.gather(*(api.deployments(keys[n:]) for n in range(20)))
        answers.append(await api.deployments(keys[20:]))
    assert [[found.key for found in answer] for answer in answers] == [keys[n:] for n in range(21)]
    assert [seen.path for seen in palette.requests] == [PROJECTS] + [LIST] * 10


@settings(max_examples=8)
@given(st.sampled_from([0, 1, 49, 50, 51, 100, 101]), st.lists(st.integers(0, 102), min_size=1))
def test_each_key_gets_its_own_answer_wherever_the_pages_break(count, numbers):
    async def ask(palette):
        async with connect(palette) as api:
            return await api.deployments([DeploymentKey(None, f"u{number}") for number in numbers])

    with PaletteServer() as palette:
        fill(palette, count)
        answers = asyncio.run(ask(palette))
    assert [found and found.key.uid for found in answers] == [f"u{n}" if n < count else None for n in numbers]


async def test_a_deployment_s_fields(palette):
    labels = {"web": "spectro__tag", "env": "prod"}
    palette.add("a", name="shop", state="Updating", health="Unhealthy", labels=labels, profile_uid="p", cluster_uid="c")
    palette.add("b")
    a, b = DeploymentKey("Default", "a"), DeploymentKey("Default", "b")
    async with connect(palette) as api:
        first, second = await api.deployments([a, b])
    assert first == Deployment(a, "Updating", "Unhealthy", "shop", "p", "c", ("env:prod", "web"), "1.0.0")
    assert second.tags is None


async def test_each_scope_is_asked_apart_and_fails_alone(palette):
    for project in (None, "Default", "Shop"):
        palette.add("a", project=project, name=f"in {project}")
    scopes = [None, "Default", "Shop", palette.projects["Shop"], "Nowhere", "f" * 24]
    async with connect(palette) as api:
        *found, unknown, barred = await api.deployments([DeploymentKey(scope, "a") for scope in scopes])
    assert [item.name for item in found] == ["in None", "in Default", "in Shop", "in Shop"]
    assert "finding project Nowhere failed" in str(unknown)
    assert "HTTP 403" in str(barred)


async def test_tiers_are_single_reads_shared_by_all(palette):
    conditions = {
        "up": {"type": "Ready", "status": "True"},
        "down": {"type": "Ready", "status": "False"},
        "failed": {"type": "Error", "status": "True", "message": "pull https://ann:secret@charts.example.test"},
        "unsure": {"type": "Ready", "status": "Unknown"},
        "new": None,
    }
    palette.add("a", project=None, tiers=conditions)
    keys = [DeploymentKey(None, "a"), DeploymentKey(None, "gone"), DeploymentKey(None, "a")]
    async with connect(palette) as api:
        answers = await asyncio.gather(*(api.tiers(keys) for _ in range(5)))
    tiers = (
        Tier("up", True, None),
        Tier("down", False, None),
        Tier("failed", False, "pull https://charts.example.test"),
        Tier("unsure", None, None),
        Tier("new", None, None),
    )
    assert answers == [[tiers, None, tiers]] * 5
    assert sorted(seen.path for seen in palette.requests) == ["/v1/appDeployments/a", "/v1/appDeployments/gone"]
    assert PACK_SECRET not in repr(answers)


@pytest.mark.parametrize("uid", ["..", "a/tiers", "a?b", "a%2Fb", "a\n"])
async def test_a_uid_cannot_choose_the_path(palette, uid):
    async with connect(palette) as api:
        (result,) = await api.tiers([DeploymentKey(None, uid)])
    assert isinstance(result, InvalidSourceData)
    assert not palette.requests


async def test_more_tiers_than_the_rate_allows_are_refused_and_never_sent(palette):
    keys = fill(palette, 50)
    palette.fail(HANG, times=None)
    async with connect(palette, requests_per_second=10, timeout_seconds=0.5) as api:
        results = await api.tiers(keys)
    assert [type(result) for result in results] == [SourceUnavailable] * 5 + [LimitExceeded] * 45
    assert len(palette.requests) <= 5


async def test_requests_keep_to_the_rate(palette):
    keys, started = fill(palette, 30), time.monotonic()
    async with connect(palette, requests_per_second=20) as api:
        assert all(isinstance(result, tuple) for result in await api.tiers(keys))
    assert all(count <= 21 + 20 * (seen.at - started) for count, seen in enumerate(palette.requests, 1))


@pytest.mark.parametrize("status", [429, 500, 503, HANG_UP])
async def test_a_passing_fault_is_retried(palette, status):
    keys = fill(palette, 1)
    palette.fail(status, times=2)
    async with connect(palette) as api:
        assert (await api.deployments(keys))[0].state == "Deployed"
    assert len(palette.requests) == 3


async def test_retry_after_is_obeyed(palette):
    keys = fill(palette, 1)
    palette.fail(429, headers={"Retry-After": "1"})
    async with connect(palette) as api:
        assert (await api.deployments(keys))[0].state == "Deployed"
    assert palette.requests[1].at - palette.requests[0].at >= 0.99


async def test_a_long_pause_holds_back_every_request_and_nobody_waits_for_it(palette):
    keys = fill(palette, 1)
    palette.fail(429, headers={"Retry-After": "3600"})
    async with connect(palette, timeout_seconds=20) as api:
        results = await api.deployments(keys) + await api.tiers(keys)
    assert all("asked for a pause" in str(result) for result in results)
    assert len(palette.requests) == 1


async def test_an_outage_is_remembered_briefly_and_the_old_answer_is_not_served(palette):
    keys = fill(palette, 1)

    async def until(wanted):
        async with asyncio.timeout(60):
            while not isinstance(result := (await api.deployments(keys))[0], wanted):
                await asyncio.sleep(0.02)
        return result

    async with connect(palette, cache_seconds=0.5) as api:
        await until(Deployment)
        palette.fail(503, times=None)
        failure = await until(SourceUnavailable)
        assert await api.deployments(keys) == [failure]
        assert len(palette.requests) == 1 + transport.ATTEMPTS
        palette.add("u0", project=None, state="Updating")
        palette.recover()
        assert (await until(Deployment)).state == "Updating"


@pytest.mark.parametrize("read", ["deployments", "tiers"])
@pytest.mark.parametrize(
    "reply",
    [
        (200, b"<html>KEY</html>"),
        (200, b""),
        (200, b"{}"),
        (200, b"[]"),
        (200, b'{"appDeployments": [{"name": "KEY"}]}'),
        (200, b'{"appDeployments": [{"metadata": {"uid": "\xff"}}], "metadata": {"uid": "\xff"}}'),
        (200, b'{"metadata": {"uid": "KEY"}}'),
        (200, b'{"x":' + b"[" * 100_000),
        (200, b'{"appDeployments": [], "metadata": {"uid": "u0"}}' + b" " * (9 << 20)),
        (204, b""),
        (302, b""),
        (307, b""),
        (401, b'{"code": "KEY", "message": "KEY"}'),
        (404, b"<html>Not found</html>"),
        (404, b'{"code": "NoSuchRoute"}'),
        (500, b"KEY"),
        (HANG_UP, b""),
    ],
    ids=range(17),
)
async def test_a_wrong_reply_is_an_error_that_does_not_show_the_key(palette, caplog, read, reply):
    caplog.set_level(logging.DEBUG)
    keys, (status, body) = fill(palette, 1), reply
    palette.fail(status, body.replace(b"KEY", palette.api_key.encode()), headers={"Location": "/moved"}, times=None)
    async with connect(palette) as api:
        (result,) = await getattr(api, read)(keys)
    assert isinstance(result, GatewayError)
    assert palette.api_key not in f"{result!r} {result.__context__!r} {caplog.text}"
    assert "/moved" not in [seen.path for seen in palette.requests]


async def test_null_is_how_go_writes_an_empty_list(palette):
    palette.fail(200, {"appDeployments": None, "listmeta": {"continue": "", "count": 0}})
    async with connect(palette) as api:
        assert await api.deployments([DeploymentKey(None, "a")]) == [None]


@pytest.mark.parametrize("fresh_items", [False, True])
async def test_endless_pages_are_cut_short(palette, monkeypatch, fresh_items):
    monkeypatch.setattr(client, "MAX_DEPLOYMENTS", 5)

    def page():
        number = len(palette.requests)
        items = [{"metadata": {"uid": f"u{number * fresh_items}"}}]
        return 200, {}, {"appDeployments": items, "listmeta": {"continue": f"t{number}"}}

    palette.outage = page
    async with connect(palette) as api:
        (result,) = await api.deployments([DeploymentKey(None, "a")])
    assert "pages do not end" in str(result)
    assert len(palette.requests) == (6 if fresh_items else 2)


async def test_a_deployment_that_slips_between_pages_is_not_called_missing(palette):
    keys = fill(palette, 60)
    palette.script.extend([None, lambda: palette.remove("u0", project=None)])
    async with connect(palette) as api:
        slipped, listed = await api.deployments(keys[50:52])
    assert "incomplete" in str(slipped)
    assert listed.state == "Deployed"


async def test_a_silent_palette_costs_the_timeout(palette):
    palette.fail(HANG, times=None)
    async with connect(palette, timeout_seconds=0.2) as api:
        (result,) = await api.deployments([DeploymentKey("Default", "a")])
    assert isinstance(result, SourceUnavailable)
    assert "0.2 s" in str(result)


async def test_one_caller_giving_up_does_not_fail_another(palette):
    keys = fill(palette, 120)
    async with connect(palette) as api:
        leaving, staying = (asyncio.create_task(api.deployments(keys)) for _ in range(2))
        await asyncio.sleep(0)
        leaving.cancel()
        assert [found.key for found in await staying] == keys
    assert len(palette.requests) == 3


async def test_a_key_file_as_an_editor_saves_it(palette):
    keys = fill(palette, 1)
    async with connect(palette, api_key=f"\ufeff{palette.api_key}\r\n") as api:
        assert (await api.deployments(keys))[0].state == "Deployed"


@pytest.mark.parametrize(
    ("namespace", "config", "context", "project"),
    [
        ("shop", "eu", "project", "Shop"),
        ("bank", "eu", "project", "Europe"),
        (None, "eu", None, "Europe"),
        ("bank", "us", None, "Rest"),
        ("shop", "eu", "tenant", None),
    ],
)
def test_the_most_specific_mapping_names_the_project(namespace, config, context, project):
    def app(status):
        document = {
            "apiVersion": f"spectrocloud.palette{'.m' if namespace else ''}.crossplane.io/v1alpha1",
            "metadata": {"name": "web", "namespace": namespace},
            "spec": {"providerConfigRef": {"name": config}, "forProvider": {"config": [{"clusterContext": context}]}},
            "status": status,
        }
        return decode_palette_app(json.dumps(document).encode(), "prod")

    projects = {"namespace/shop": "Shop", "provider-config/eu": "Europe", "*": "Rest"}
    mapped, bare = (PaletteApi(PaletteOptions("https://palette.example.test", "key", p)) for p in (projects, {}))
    assert mapped.key_for(app({"atProvider": {"id": "a"}})) == DeploymentKey(project, "a")
    assert bare.key_for(app({"atProvider": {"id": "a"}})) == DeploymentKey(project and ANY_PROJECT, "a")
    assert mapped.key_for(app({})) is None


@pytest.mark.parametrize(
    "change",
    [
        {"url": "http://palette.example.test"},
        {"url": "palette.example.test"},
        {"url": "https://ann:secret@palette.example.test"},
        {"url": "https://palette.example.test:port"},
        {"api_key": " \n"},
        {"api_key": "secret\nsecret"},
        {"projects": {"shop": "Shop"}},
        {"projects": {"*": ""}},
        {"requests_per_second": 0},
    ],
)
def test_options_that_cannot_work_are_refused(change):
    good = {"url": "https://palette.example.test", "api_key": "secret"}
    with pytest.raises(StartupError) as refusal:
        PaletteOptions(**good | change)
    assert "secret" not in f"{refusal.value} {PaletteOptions(**good)}"


async def test_the_client_and_the_stand_in_follow_the_openapi_file(palette):
    keys = fill(palette, 51, "Default")
    async with connect(palette) as api:
        await api.latest_profile_versions(await api.deployments(keys))
        await api.tiers([keys[0], DeploymentKey("Default", "absent")])
    checked = {definition for definition, _ in palette.documents}
    assert checked >= {"v1ProjectsMetadata", "v1AppDeploymentsFilterSpec", "v1AppDeploymentsSummary", "v1AppDeployment"}
    assert checked >= {"v1AppProfilesFilterSpec", "v1AppProfilesSummary"}
    assert palette.violations() == []


def test_the_stand_in_s_validation_can_fail():
    assert palette_api.violations("v1AppDeployment", {"status": {"sate": "Deployed"}})
    assert not palette_api.violations("v1AppDeployment", {"status": {"state": "Deployed"}})


async def test_not_found_is_how_palette_answers_for_a_scope_with_no_deployments(palette):
    palette.fail(404, {"code": "ResourceNotFound"})
    async with connect(palette) as api:
        assert await api.deployments([DeploymentKey(None, "a")]) == [None]


async def test_not_found_on_a_later_page_does_not_make_the_rest_missing(palette):
    keys = fill(palette, 60)
    palette.script.extend([None, (404, {}, {"code": "ResourceNotFound"})])
    async with connect(palette) as api:
        (result,) = await api.deployments(keys[-1:])
    assert "HTTP 404" in str(result)


@pytest.mark.parametrize(
    ("desired", "observed", "project"),
    [("project", "tenant", None), ("tenant", "project", ANY_PROJECT), ("tenant", None, None)],
)
def test_the_observed_scope_wins_over_the_desired_one(desired, observed, project):
    document = {
        "apiVersion": "spectrocloud.palette.crossplane.io/v1alpha1",
        "metadata": {"name": "web"},
        "spec": {"forProvider": {"config": [{"clusterContext": desired}]}},
        "status": {"atProvider": {"id": "a", "config": [{"clusterContext": observed}]}},
    }
    api = PaletteApi(PaletteOptions("https://palette.example.test", "key"))
    assert api.key_for(decode_palette_app(json.dumps(document).encode(), "prod")) == DeploymentKey(project, "a")


async def test_an_unmapped_deployment_is_searched_for_once_and_then_read_from_its_project(palette):
    palette.add("a", project="Shop")
    palette.add("b", project="Bank")
    async with connect(palette, cache_seconds=0) as api:
        found, absent = await api.deployments([DeploymentKey(ANY_PROJECT, uid) for uid in ("a", "absent")])
        assert (found.key, absent) == (DeploymentKey("Shop", "a"), None)
        palette.requests.clear()
        assert await api.deployments([DeploymentKey(ANY_PROJECT, "a")]) == [found]
    assert [seen.project_uid for seen in palette.requests] == [palette.projects["Shop"]]


@pytest.mark.parametrize("obstacle", ["refusal", "too many projects"])
async def test_a_search_that_is_incomplete_says_that_the_project_is_unknown(palette, monkeypatch, obstacle):
    palette.add("a", project="Shop")
    palette.add("b", project="Bank")
    if obstacle == "refusal":
        palette.refused_projects = {"Default", "Bank"}
    else:
        monkeypatch.setattr(client, "MAX_SEARCHED_PROJECTS", 2)
    async with connect(palette) as api:
        found, unknown = await api.deployments([DeploymentKey(ANY_PROJECT, uid) for uid in "ab"])
    assert found.key.project == "Shop"
    assert "project is unknown; set --palette-project" in str(unknown)


async def test_a_condition_without_a_type_leaves_only_its_tier_unknown(palette):
    tiers = [
        {
            "name": "odd",
            "condition": {"type": None, "status": "True", "lastTransitionTime": "0001-01-01T00:00:00.000Z"},
        },
        {"name": "api", "condition": {"type": "Ready", "status": "True"}},
    ]
    palette.fail(200, {"metadata": {"uid": "a"}, "status": {"appTiers": tiers}})
    async with connect(palette) as api:
        assert await api.tiers([DeploymentKey(None, "a")]) == [(Tier("odd", None, None), Tier("api", True, None))]


async def test_the_latest_versions_cost_a_request_for_every_50_profiles(palette):
    for number in range(60):
        palette.add_profile({f"p{number}": "1.9.0", f"q{number}": f"1.10.{number}", f"r{number}": "1.2.0"})
    palette.add_profile({"named": "stable", "other": "1.0.0"})
    uids = ["p0", "r59", "named", "unlisted"]
    for uid in uids:
        palette.add(uid, profile_uid=uid)
    async with connect(palette) as api:
        deployments = await api.deployments([DeploymentKey("Default", uid) for uid in uids])
        palette.requests.clear()
        assert await api.latest_profile_versions(deployments) == ["1.10.0", "1.10.59", None, None]
    assert len(palette.requests) == 2
