"""Palette counterparts whose state is easily mistaken: tied, just edited, or with a profile that no resource has."""

import pytest

from tests.fleet.manifests import A, app, conditions, fields_of, helm_source, names, palette, serving_manifests, synced
from tests.lab.palette_api import PaletteServer
from tests.running import run_command

pytestmark = pytest.mark.slow

WELL = {"conditions": conditions(Ready="True", Synced="True")}


def with_profile_uid(name, declared, observed):
    status = WELL | {"atProvider": {"id": name, "applicationProfileUid": observed}}
    return palette(name, status=status, forProvider={"applicationProfileUid": declared})


def fleet():
    for name in ("tie", "edited", "behind", "current", "created", "new"):
        status = synced(helm_source(), A, A) | {"reconciledAt": "2026-01-01T00:00:00Z"}
        yield app(name, status, source=helm_source(), destination={"namespace": "web"})
    yield from (palette("tie"), palette("web-tie"), palette("new"), palette("twin"), palette("twin", None))
    yield with_profile_uid("edited", "next", "last")
    yield with_profile_uid("behind", "next", "next")
    yield with_profile_uid("current", "last", "last")
    yield palette("created", status=WELL, forProvider={"applicationProfileUidRef": {"name": "gold"}})
    status = WELL | {"atProvider": {"version": "1.1.0"}}
    yield palette("gold", kind="Profile", initProvider={"version": "1.0.0"}, status=status)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with PaletteServer() as server:
        for name in ("edited", "behind", "current"):
            server.add(name, profile_uid="last")
        settings = {"palette_url": server.url, "palette_key": server.api_key}
        with serving_manifests(tmp_path_factory.mktemp("palette"), fleet(), **settings) as client:
            yield client


def command(client, *words):
    result = run_command(*words, "--url", client.url)
    return result.exit_code, " ".join(result.output.split())


@pytest.mark.parametrize(
    ("name", "reason", "is_warned_of"),
    [
        ("edited", "declares the profile next but Palette reports last", True),
        ("behind", "declares the profile next but Palette reports last", False),
        ("new", "is not yet reported as ready", True),
        ("current", None, False),
    ],
)
def test_a_counterpart_is_ready_only_with_the_profile_that_it_declares(client, name, reason, is_warned_of):
    found = fields_of(client, name, "asked: readiness(palette: true) { state reason } readiness { warning }")
    said = reason and f"its Palette counterpart {name} {reason}"
    assert found["asked"] == {"state": "WAITING" if reason else "READY", "reason": said}
    assert found["readiness"] == {"warning": said if is_warned_of else None}


def test_a_version_that_applied_only_at_creation_is_no_drift(client):
    found = fields_of(client, "created", "readiness { warning } palette { profile { version } }")
    assert found == {"readiness": {"warning": None}, "palette": {"profile": {"version": "1.1.0"}}}


@pytest.mark.parametrize(
    "field", ['paletteApps(where: {profile: ["gold"]})', 'gitOpsApps(where: {palette: {profile: ["gold"]}})']
)
def test_a_profile_that_has_no_resource_is_in_doubt(client, field):
    reply = client.reply(f"{{ found: {field} {{ nodes {{ name }} }} }}")
    assert names(reply["data"]["found"]) == ["created"]
    (error,) = reply["errors"]
    assert "3 " in error["message"]
    assert "no Profile resource has the UID next" in error["message"]


def test_the_terminal_calls_such_a_profile_unknown(client):
    assert "web current yes yes <unknown> <unknown> Deployed" in command(client, "palette", "current")[1]
    assert "Profile: <unknown>" in command(client, "show", "PaletteApp:files/web/current")[1]


def test_show_names_tied_matches_and_takes_their_ids(client):
    assert "PaletteApp:files/web/tie, PaletteApp:files/web/web-tie" in command(client, "show", "tie")[1]
    assert "PaletteApp:files//twin, PaletteApp:files/web/twin" in command(client, "show", "twin")[1]
    code, said = command(client, "show", "PaletteApp:files//twin")
    assert (code, "Name: twin" in said) == (0, True)
    assert command(client, "show", "PaletteApp:files/web/absent")[0] == 5
