"""The chart's values for Argo CD's API, as real Helm renders them."""

import pytest

from gateway.startup.argocd import argocd_options
from tests.deploy.chart import pod_of, render, settings_of

pytestmark = pytest.mark.slow

URL = "https://argocd-server.argocd.svc"


def mounted_secrets(pod):
    """The Secret and key behind each mounted path."""
    volumes = {volume["name"]: volume.get("projected", {}).get("sources", ()) for volume in pod["volumes"]}
    return {
        f"{mount['mountPath']}/{item['path']}": (source["secret"]["name"], item["key"])
        for mount in pod["containers"][0]["volumeMounts"]
        for source in volumes[mount["name"]]
        for item in source.get("secret", {}).get("items", ())
    }


def test_the_url_and_secrets_go_to_the_charts_own_plane():
    api = {"url": URL, "secretName": "account", "caSecretName": "trust", "caSecretKey": "tls.crt"}
    objects = render(argocd={"api": api}, planeName="hub", extraPlanes={"secretName": "planes", "contexts": ["edge"]})
    (options,) = argocd_options(settings_of(objects), ["hub", "edge"])
    mounted = mounted_secrets(pod_of(objects))
    assert (options.plane, options.url) == ("hub", URL)
    assert mounted[str(options.token_file)] == ("account", "token")
    assert mounted[str(options.ca_file)] == ("trust", "tls.crt")


def test_with_oidc_the_url_is_enough():
    objects = render(argocd={"api": {"url": URL}}, auth={"oidc": {"issuer": "https://id.example", "audiences": ["a"]}})
    (options,) = argocd_options(settings_of(objects), ["in-cluster"])
    assert (options.token_file, options.ca_file, mounted_secrets(pod_of(objects))) == (None, None, {})


def test_values_kept_from_an_earlier_chart_still_render():
    assert settings_of(render(argocd={"api": None})).argocd_url == ()


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ({"url": URL}, "needs argocd.api.secretName"),
        ({"secretName": "account"}, "need argocd.api.url"),
        ({"url": "http://argocd-server.argocd.svc", "secretName": "account"}, "does not match pattern"),
    ],
)
def test_values_that_cannot_work_are_refused(api, message):
    with pytest.raises(ValueError, match=f"(?i){message}"):
        render(argocd={"api": api})
