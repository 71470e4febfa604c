"""The `compare` command: release notes between two deploys or two environments."""

import re
from typing import NamedTuple

import click

from gateway.cli.terminal import deploys
from gateway.cli.terminal.client import PLANES, Client, errors_of, field_of, planes_of, read
from gateway.cli.terminal.names import LOCATOR_ARGUMENTS, LOCATOR_VARIABLES, AppName, read_app_name, require_app
from gateway.cli.terminal.output import Text, indented, print_lines, print_reply
from gateway.cli.terminal.release_notes import release_notes

_MOST_COMMITS = 1_000
_DEPLOY_NUMBER = re.compile(r"[0-9]{1,9}")
_FIND_APP = f"query FindApp({LOCATOR_VARIABLES}) {{ gitOpsApp({LOCATOR_ARGUMENTS}) {{ id }} {PLANES} }}"
_DOCUMENT = f"""query Compare($from: ID!, $to: ID!, $fromDeploy: Int, $toDeploy: Int) {{
  gitOpsCompare(from: $from, to: $to, fromDeploy: $fromDeploy, toDeploy: $toDeploy) {{ ...Comparison }}
  {PLANES}
}}{deploys.comparison_fragment(_MOST_COMMITS)}"""


class Side(NamedTuple):
    app: AppName
    deploy_id: int | None  # None for what the app runs

    def __str__(self) -> str:
        return str(self.app) if self.deploy_id is None else f"{self.app}#{self.deploy_id}"


def read_side(text: str) -> Side:
    """Read APP or APP#DEPLOY. A plane's name may hold a `#`, and an app's may not."""
    if "#" not in text.rpartition("/")[2]:
        return Side(read_app_name(text), None)
    name, _, number = text.strip().rpartition("#")
    if not _DEPLOY_NUMBER.fullmatch(number):
        raise click.BadParameter("expected a deploy's number after #, as `changes` prints it", param_hint="APP#DEPLOY")
    return Side(read_app_name(name), int(number))


def compare_sides(client: Client, output: str, earlier: Side, later: Side) -> None:
    old, new = (require_app(client, app, client.ask(_FIND_APP, **app._asdict())) for app, _ in (earlier, later))
    variables = {"from": old["id"], "to": new["id"], "fromDeploy": earlier.deploy_id, "toDeploy": later.deploy_id}
    reply = client.ask(_DOCUMENT, **variables)
    if output == "json":
        print_reply(reply, indent=True)
        return
    if not (found := field_of(reply, "gitOpsCompare")):
        return
    comparison = read(found, deploys.Comparison)
    if output == "markdown":
        warnings = [plane.warning for plane in planes_of(reply) if plane.warning]
        warnings += (error.message for error in errors_of(reply) if error.message not in (comparison.reason or ""))
        print_lines(release_notes(str(earlier), str(later), comparison, list(dict.fromkeys(warnings))))
    else:
        lines = deploys.comparison_lines(comparison, most_commits=_MOST_COMMITS)
        print_lines([Text(f"From {earlier} to {later}:", bold=True), *indented(lines)])
