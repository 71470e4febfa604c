import pytest

from tests.ledger.cluster import Namespace


@pytest.fixture
def home(kubernetes):
    return Namespace(kubernetes)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").database()
    return f"sqlite:///{tmp_path}/ledger.db"
