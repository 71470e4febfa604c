import pytest

from tests.http.wire import log_lines, wait_until_idle, write_fleet
from tests.running import serving_command


@pytest.fixture(scope="session")
def small_fleet(tmp_path_factory):
    policy = "p, role:one, applications, get, org-01/*, allow\ng, team-one, role:one"
    return write_fleet(tmp_path_factory.mktemp("fleet"), 40, policy=policy)


@pytest.fixture(scope="session")
def shared_process(small_fleet, tmp_path_factory):
    log = tmp_path_factory.mktemp("gateway") / "log"
    flags = ("--cors-origin=https://Portal.example.test/", "--allowed-host=Gateway.test")
    with serving_command("--files", small_fleet, *flags, log=log) as client:
        client.log = log
        yield client


@pytest.fixture
def client(shared_process):
    """The real command with default limits. No test may leave a slot, a lease or a traceback behind."""
    yield shared_process
    wait_until_idle(shared_process)
    log_lines(shared_process.log)
