"""`doctor` says which Helms and which Jsonnet are used, or how to get them."""

import shutil
from types import SimpleNamespace

import pytest

from gateway.cli.doctor.renderers import check_helm, check_jsonnet
from gateway.render.helm.program import Helm, Helms
from gateway.render.jsonnet.program import Jsonnet
from gateway.render.renderers import Renderers
from tests.render.helm.building import FILES, app

CHART = {"helm": {"releaseName": "web"}}
JSONNET = {"directory": {"jsonnet": {"libs": ["vendor"]}}}


def gateway(source, **renderers):
    """The parts of a gateway that the checks read."""
    one = app({"repoURL": "https://git.example.test/org/cfg", "path": "app"} | source, "a" * 40)
    plane = SimpleNamespace(apps={one.id: one}, installation=FILES)
    return SimpleNamespace(renderers=Renderers(**renderers), fleet=SimpleNamespace(planes={"hub": plane}))


async def test_both_helms_are_named(helms):
    check = await check_helm(gateway(CHART, helms=helms))
    assert (check.level, [part[:2] for part in check.detail.split("; ")]) == ("ok", ["3.", "4."])


@pytest.mark.parametrize(("needed", "expected"), [(3, "ok"), (4, "warning")])
async def test_the_helm_that_a_plane_needs_must_be_there(helms, needed, expected):
    check = await check_helm(gateway(CHART, helms=Helms(helms.programs[:1], needed)))
    assert (check.level, "plane hub needs Helm 4" in check.detail) == (expected, needed == 4)


async def test_a_missing_renderer_is_a_warning_only_if_an_app_needs_it():
    for source, expected in ((CHART, ["warning", "ok"]), (JSONNET, ["ok", "warning"])):
        without = gateway(source, jsonnet=None)
        helm, jsonnet = await check_helm(without), await check_jsonnet(without)
        assert [helm.level, jsonnet.level] == expected
        assert "put helm on the PATH" in helm.detail + helm.remedy
        assert "'.[jsonnet]'" in jsonnet.detail + jsonnet.remedy


async def test_jsonnet_is_tried_and_named():
    assert (await check_jsonnet(gateway({})))[:3] == ("ok", "jsonnet", f"gojsonnet {Jsonnet.find().version}")


async def test_a_renderer_that_does_not_run_is_a_warning():
    false = shutil.which("false")
    broken = gateway({}, helms=Helms((Helm(false),)), jsonnet=Jsonnet(false))
    helm, jsonnet = await check_helm(broken), await check_jsonnet(broken)
    assert (helm.level, jsonnet.level) == ("warning", "warning")
    assert "does not tell its version" in helm.detail and "does not run" in jsonnet.detail
