"""Looks into a ledger's tables from outside a gateway."""

import asyncio

from gateway.ledger.location import parse_location
from gateway.ledger.sql.database import Database


def on_database(url, job):
    async def run():
        database = Database(parse_location(url))
        try:
            return await job(database)
        finally:
            await database.close()

    return asyncio.run(run())


def stored_rows(url, statement):
    return on_database(url, lambda database: database.read(lambda connection: connection.execute(statement).all()))
