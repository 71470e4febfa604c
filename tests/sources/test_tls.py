"""Every outbound client trusts what Go's client trusts. The real kubectl stands for Go."""

import asyncio
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from aiohttp import web

import gateway
from gateway.cli.terminal.failures import Unreachable
from gateway.cli.terminal.remote import RemoteGateway
from gateway.errors import GatewayError
from gateway.model.installation import Installation, RepoSecret
from gateway.sources.argocd_api.options import ArgoCdOptions
from gateway.sources.argocd_api.transport import ArgoCdHttp, Call
from gateway.sources.charts import ChartRequest
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.sources.kubernetes.client import Client, ClusterChoice
from gateway.sources.oidc import IssuerKeys
from gateway.sources.palette_api.options import PaletteOptions
from gateway.sources.palette_api.transport import PaletteHttp, Request
from tests.lab.processes import Processes
from tests.sources.certificates import INTERMEDIATE, LOCAL_NAMES, ROOT, SERVER, SIBLING, issue, server_context
from tests.sources.git.servers import KEY_PEM
from tests.sources.kubernetes.running import serving

OPTIONS = GitOptions(allow=("https://localhost:*",))
DAMAGED = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
# What the client trusts, what the server presents, and whether Go accepts that.
CASES = {
    "the root": (ROOT.pem, SERVER, True),
    "the intermediate": (INTERMEDIATE.pem, SERVER, True),
    "the server's own": (SERVER.pem, SERVER, True),
    "a bundle with comments": (f"# Főtanúsítvány\n{SIBLING.pem}{ROOT.key_pem}{INTERMEDIATE.pem}", SERVER, True),
    "another intermediate": (SIBLING.pem, SERVER, False),
    "an expired server": (INTERMEDIATE.pem, issue("CN=old", INTERMEDIATE, LOCAL_NAMES, days_left=-1), False),
    "a name only in the subject": (ROOT.pem, issue("CN=localhost", INTERMEDIATE, None), False),
}


def write_kubeconfig(url, ca_file):
    config = {
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": str(ca_file)}}],
        "users": [{"name": "lab", "user": {"token": "t"}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "current-context": "lab",
    }
    ca_file.with_name("kubeconfig").write_text(json.dumps(config))
    return ca_file.with_name("kubeconfig")


def installation(ca_file, *secrets):
    return Installation(
        "lab", in_cluster=False, repo_secrets=secrets, tls_certificates={"localhost": ca_file.read_text()}
    )


async def kubectl(url, ca_file):
    command = ("kubectl", "--kubeconfig", write_kubeconfig(url, ca_file), "get", "--raw", "/version")
    with suppress(RuntimeError):
        await asyncio.to_thread(Processes(ca_file.parent).run, *command)


async def kubernetes_api(url, ca_file):
    async with Client(ClusterChoice("lab", write_kubeconfig(url, ca_file), "lab")) as client:
        await client.request("GET", "/version")


async def charts(url, ca_file):
    async with ChartStore(OPTIONS) as store:
        await store.get(ChartRequest(store.repository(url, "", installation(ca_file)), "web", "1.0.0"))


async def github_app(url, ca_file):
    app = {"github_app_id": "7", "github_app_installation_id": "42", "github_app_private_key": KEY_PEM}
    secret = RepoSecret("s", url, is_prefix=True, github_app_enterprise_base_url=f"{url}/api", **app)
    async with GitStore(OPTIONS) as store:
        await store.head(store.remote(f"{url}/repo.git", "", installation(ca_file, secret)), None)


async def argocd_api(url, ca_file):
    transport = ArgoCdHttp(ArgoCdOptions("lab", url, ca_file=ca_file))
    try:
        await transport.get(Call("asking", "/api/version"))
    finally:
        await transport.close()


async def palette(url, _):
    transport = PaletteHttp(PaletteOptions(url, "key"))
    try:
        await transport.send(Request("asking", "/v1/projects"))
    finally:
        await transport.close()


async def oidc(url, _):
    keys = IssuerKeys(url)
    try:
        await keys.refetch()
    finally:
        await keys.close()


async def terminal(url, _):
    with suppress(Unreachable):
        await asyncio.to_thread(RemoteGateway(url).execute, "{ __typename }", {}, 60)


WITH_SYSTEM_CAS = (palette, oidc, terminal)


async def reaches_server(client, ca_file, server=SERVER):
    """Tell whether the client sent a request, which it does only after it has accepted the certificate."""
    requests = []

    async def handle(request):
        requests.append(request.path)
        return web.json_response({"data": {}})

    async with serving(handle, server_context(ca_file.parent, server)) as port:
        with suppress(GatewayError):
            await client(f"https://localhost:{port}", ca_file)
    return bool(requests)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "client",
    [pytest.param(kubectl, marks=pytest.mark.slow), kubernetes_api, charts, github_app, argocd_api, *WITH_SYSTEM_CAS],
)
async def test_a_client_trusts_what_go_trusts(client, case, tmp_path, monkeypatch):
    trusted, server, is_accepted = CASES[case]
    (tmp_path / "ca.pem").write_text(trusted)
    if client in WITH_SYSTEM_CAS:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert await reaches_server(client, tmp_path / "ca.pem", server) is is_accepted


@pytest.mark.parametrize("client", [pytest.param(kubectl, marks=pytest.mark.slow), charts, github_app, argocd_api])
async def test_a_damaged_certificate_does_not_cost_the_rest_of_a_bundle(client, tmp_path):
    (tmp_path / "ca.pem").write_text(DAMAGED + INTERMEDIATE.pem)
    assert await reaches_server(client, tmp_path / "ca.pem")


@pytest.mark.parametrize("client", [kubernetes_api, charts, github_app, argocd_api])
async def test_a_ca_that_is_set_takes_the_place_of_the_systems(client, tmp_path, monkeypatch):
    (tmp_path / "system.pem").write_text(ROOT.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    (tmp_path / "ca.pem").write_text(SIBLING.pem)
    assert not await reaches_server(client, tmp_path / "ca.pem")


@pytest.mark.parametrize("client", WITH_SYSTEM_CAS)
async def test_a_file_of_any_name_counts_in_the_systems_folder(client, tmp_path, monkeypatch):
    (tmp_path / "certs").mkdir()
    (tmp_path / "certs/company.crt").write_text(INTERMEDIATE.pem)
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path}/missing:{tmp_path}/certs")
    assert await reaches_server(client, tmp_path / "unused.pem")


def test_no_client_has_a_tls_set_up_of_its_own():
    own_set_up = re.compile(
        r"create_default_context|PROTOCOL_TLS|TCPConnector\(|(?<!class )\bConnector\(|HTTPSHandler\(\)"
    )
    root = Path(gateway.__file__).parent
    found = {str(path.relative_to(root)) for path in root.rglob("*.py") if own_set_up.search(path.read_text())}
    # The last only parses a webhook's CA, and connects to nothing.
    assert found == {"runtime/tls.py", "runtime/http_client.py", "writes/apply/crds.py"}
