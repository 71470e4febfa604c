"""PostgreSQL behind a pooler, and the parameters of its URL."""

import pytest
from sqlalchemy import func, select, text

from gateway.errors import SourceUnavailable
from tests.lab.pgbouncer import PgBouncer
from tests.lab.processes import free_port
from tests.ledger.apps import DEPLOYS, EVENTS, sha
from tests.ledger.cluster import counts, flags, has, metric, settled
from tests.ledger.reading import stored_rows
from tests.running import run_command, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pgbouncer(postgres, tmp_path_factory):
    with PgBouncer(tmp_path_factory.mktemp("pgbouncer")) as pooler:
        yield pooler.boot(postgres)


@pytest.mark.parametrize("parameters", ["", "?search_path=ledger", "?options=-c%20search_path%3Dledger"])
def test_two_replicas_record_and_answer_behind_transaction_pooling(home, postgres, pgbouncer, parameters):
    database, app = pgbouncer.database(), home.app("web")
    postgres.sql("CREATE SCHEMA ledger", database)
    url = database + parameters
    with serving(ledger=url, **home.settings) as first, serving(ledger=url, **home.settings) as second:
        failures = metric(first, "gateway_ledger_write_failures_total")
        settled(first)
        for number in range(5):
            app.sync(sha(number), "Failed")
            app.sync(sha(number))
        for client in (first, second):
            assert counts(settled(client, has("DEPLOYED", 5))) == {"CREATED": 1, "SYNC_FAILED": 5, "DEPLOYED": 5}
            for _ in range(10):
                assert client.data(EVENTS, where={"name": ["web", "api"]})["totalCount"] == 11
                assert client.data(DEPLOYS)["totalCount"] == 5
        assert metric(first, "gateway_ledger_write_failures_total") == failures
    schemas = postgres.sql("SELECT schemaname FROM pg_tables WHERE tablename = 'events'", database)
    assert schemas.split() == ["ledger" if parameters else "public"]
    assert "ledger: recorded until" in run_command("doctor", *flags(home), "--ledger", url).stdout
    assert "Copied 11 events" in run_command("ledger", "copy", url, pgbouncer.database()).stdout


def test_statements_stay_prepared_only_without_a_pooler(postgres, pgbouncer):
    prepared = text("SELECT count(*) > 0 FROM pg_prepared_statements")
    assert [stored_rows(server.database(), prepared) for server in (postgres, pgbouncer)] == [[(True,)], [(False,)]]


def test_a_hosted_databases_usual_parameters_open_the_ledger(home, postgres):
    home.app("web")
    with serving(ledger=f"{postgres.database()}?channel_binding=prefer&gssencmode=disable", **home.settings) as client:
        assert counts(settled(client)) == {"CREATED": 1}


def test_parameters_are_followed(postgres):
    url = f"{postgres.database()}?connect_timeout=10&application_name=board&statement_timeout=7s"
    url += r"&options=-c%20work_mem=9MB%20--my.note=it's\%20a\\b"
    names = ("application_name", "statement_timeout", "work_mem", "my.note")
    assert stored_rows(url, select(*map(func.current_setting, names))) == [("board", "7s", "9MB", r"it's a\b")]
    with pytest.raises(SourceUnavailable, match="SSL"):
        stored_rows(f"{url}&sslmode=require", select(1))


def refusal(home, url):
    with pytest.raises(Exception, match=r"^--ledger: ") as refused, serving(ledger=url, **home.settings):
        pass
    assert "hunter2" not in str(refused.value)
    return str(refused.value)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("channel_binding=require", "channel_binding can only be prefer or disable"),
        ("keepalives_idle=30", "the parameter keepalives_idle is not supported"),
        ("pgbouncer=true", "the parameter pgbouncer is not supported"),
        ("password=a&hunter2=b", "one of the URL's parameters is not supported"),
        ("options=endpoint", "options: expected -c NAME=VALUE"),
        ("sslmode=always", "sslmode"),
        ("sslmode=verify-full&sslrootcert=system", "sslrootcert: expected the path of a file"),
        ("target_session_attrs=best", "target_session_attrs"),
    ],
)
def test_a_parameter_that_cannot_be_followed_stops_the_start_even_while_the_database_is_down(home, parameters, cause):
    assert cause in refusal(home, f"postgresql://gateway:hunter2@127.0.0.1:{free_port()}/ledger?{parameters}")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("options=-c%20colour=red", 'unrecognized configuration parameter "colour"'),
        ("statement_timeout=soon", 'invalid value for parameter "statement_timeout"'),
        ("search_path=absent", "search_path names no schema"),
    ],
)
def test_a_setting_that_the_server_refuses_stops_the_start(home, postgres, parameters, cause):
    assert cause in refusal(home, f"{postgres.database()}?{parameters}")
