"""Creates and changes a ledger's database from outside a gateway."""

from sqlalchemy import text

from gateway.ledger.location import parse_location
from gateway.ledger.sql.schema import create_file, prepare
from tests.ledger.reading import on_database


def opened(url):
    if file := parse_location(url).file:
        create_file(file)
    on_database(url, prepare)


def execute(url, statement):
    if file := parse_location(url).file:
        create_file(file)
    on_database(url, lambda database: database.write(lambda connection: connection.execute(text(statement)).close()))
