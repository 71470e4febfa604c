"""Runs the commands `query` and `doctor`. Each returns whether it succeeded."""

from contextlib import aclosing
from typing import Any

from graphql import OperationType

from gateway.cli.terminal.output import Text, join, print_lines, print_reply, printable
from gateway.cli.terminal.progress import idling, progress
from gateway.errors import BadUserInput
from gateway.fleet.store import Fleet
from gateway.graph.execution.replies import RequestError, error_reply
from gateway.http.parameters import decode
from gateway.settings import Settings
from gateway.startup.app import open_gateway
from gateway.startup.planes import Planes


async def load_planes(fleet: Fleet) -> None:
    """Wait until the planes have been listed. On a terminal, show the progress."""

    def describe() -> str:
        counts = (f"{printable(plane.name)}: {plane.listed_so_far:,} objects" for plane in fleet.planes.values())
        return f"Listing {', '.join(counts)}"

    with progress(describe):
        await fleet.wait_until_settled()


async def query(settings: Settings, planes: Planes, text: str, operation_name: str | None, variables: str) -> bool:
    succeeded = True
    async with open_gateway(settings, planes) as gateway:
        try:
            values = decode(variables, dict[str, Any] | None, "--variables")
            # A bad query is refused without waiting for the fleet, but its cost is known only once that has loaded.
            gateway.engine.prepare(text, operation_name, values, gateway.engine.view(None))
            await load_planes(planes.fleet)
            plan = gateway.engine.prepare(text, operation_name, values, gateway.engine.view(None))
            async with aclosing(gateway.engine.stream(plan, None)) as replies:
                is_subscription = plan.operation.operation is OperationType.SUBSCRIPTION
                with idling() if is_subscription else progress("Reading"):
                    async for reply in replies:
                        print_reply(reply)
                        succeeded &= "errors" not in reply
        except (RequestError, BadUserInput) as error:
            print_reply(error_reply(error))
            return False
    return succeeded


async def doctor(settings: Settings, planes: Planes) -> bool:
    from gateway.cli.doctor.checks import run_checks

    async with open_gateway(settings, planes) as gateway:
        await load_planes(planes.fleet)
        checks = await run_checks(gateway)
    for check in checks:
        level = Text(f"{check.level:8}", {"ok": "green", "warning": "yellow", "problem": "red"}[check.level])
        print_lines([join([level, f"{check.subject}: {check.detail}"], "")])
        if check.remedy:
            print_lines([f"{'':8}→ {check.remedy}"])
    return all(check.level != "problem" for check in checks)
