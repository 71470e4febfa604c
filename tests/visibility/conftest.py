import pytest

from tests.lab.oidc import Issuer


@pytest.fixture(scope="package")
def issuer():
    with Issuer("ES256") as server:
        server.settings = {"oidc_issuer": server.url, "oidc_audience": ["gateway"]}
        yield server
