"""Declares the terminal commands and their flags. Each imports its implementation when it runs."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from gateway.cli.settings_command import SettingsCommand
from gateway.cli.terminal.progress import progress
from gateway.cli.terminal.targets import URL_VARIABLE, open_client, url_option
from gateway.cli.terminal.times import duration_flag, past_time_flag
from gateway.model.statuses import HEALTH_STATUSES, SYNC_STATUSES

_GROUPINGS = ("app", "project", "plane", "cluster", "service", "environment")
_EPILOG = (
    "Without --url it reads a source: the current kubeconfig context, or what --context, --kubeconfig, --files or "
    "--demo names. It then takes every setting that `query --help` lists."
)
_APP_HELP = "APP is NAME, NAMESPACE/NAME or PLANE/NAMESPACE/NAME."
_SINCE_HELP = "A duration such as 2h or 90d, a date, or a time with an offset."

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _command(summary: str, details: str = "") -> Callable[[Callable[..., None]], click.Command]:
    described = f"{summary}\n\n{details}"
    declare = click.command(
        cls=SettingsCommand, short_help=summary, help=described, epilog=_EPILOG, help_lists_settings=False
    )
    return lambda function: declare(progress("Working")(function))


def _split_commas(context: click.Context, flag: click.Parameter, values: Sequence[str]) -> list[str]:
    parts = [part.strip() for value in values for part in value.split(",")]
    if not all(parts):
        raise click.BadParameter("a value is empty")
    return parts


def _read_commit(context: click.Context, flag: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch("[0-9a-fA-F]{4,40}", text.strip()):
        raise click.BadParameter("expected a commit id of 4 to 40 hexadecimal digits, not a branch or a tag")
    return text and text.strip().lower()


def _read_grouping(context: click.Context, flag: click.Parameter, text: str | None) -> str | None:
    if text is None or re.fullmatch("label=.+", text):
        return text
    if text.lower() not in _GROUPINGS:
        raise click.BadParameter(f"expected {', '.join(_GROUPINGS)} or label=KEY")
    return text.lower()


def _read_name_and_version(context: click.Context, flag: click.Parameter, text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    name, at, version = (part.strip() for part in text.partition("@"))
    if not name or (at and not version) or ":" in name.rpartition("/")[2]:
        raise click.BadParameter("expected NAME or NAME@RANGE, such as nginx@1.25.3 or 'nginx@<1.26'")
    return {"name": name, "version": version} if version else {"name": name}


def _complete_from(words: Sequence[str]) -> Completer:
    return lambda context, flag, start: [word for word in words if word.startswith(start)]


def _complete_app(context: click.Context, argument: click.Parameter, start: str) -> list[str]:
    """Complete names only from a running gateway, since loading a source takes too long for a key press."""
    from gateway.cli.terminal.names import complete_app_name

    url = context.params.get("url") or os.environ.get(URL_VARIABLE)
    return complete_app_name(url, start) if url else []


def _list_option(*names: str, what: str, known: Sequence[str] = ()) -> Callable[[Callable[..., None]], Any]:
    described = f"Only apps with this {what}. Repeat it, or separate values with commas."
    complete = _complete_from(known)
    return click.option(*names, multiple=True, callback=_split_commas, shell_complete=complete, help=described)


def _output_option(
    *formats: str, described: str = "json prints the GraphQL reply."
) -> Callable[[Callable[..., None]], Any]:
    """Declare `-o`, whose default is the first format."""
    return click.option("-o", "--output", type=click.Choice(formats), default=formats[0], help=described)


_project_option = _list_option("-p", "--project", what="project")
_selector_option = click.option("-l", "--selector", default="", help="A label selector, such as team=shop,tier!=db.")


@_command("List apps with their sync status and health.")
@_project_option
@_list_option("--health", what="health", known=HEALTH_STATUSES)
@_list_option("--sync", what="sync status", known=SYNC_STATUSES)
@click.option("--image", metavar="NAME[@RANGE]", callback=_read_name_and_version, help="Only apps with this image.")
@click.option("--chart", metavar="NAME[@RANGE]", callback=_read_name_and_version, help="Only apps with this chart.")
@_selector_option
@_output_option("table", "json")
@url_option
def apps(
    project: list[str],
    health: list[str],
    sync: list[str],
    image: dict[str, str] | None,
    chart: dict[str, str] | None,
    selector: str,
    output: str,
    **target: Any,
) -> None:
    from gateway.cli.terminal.apps import list_apps

    with open_client(**target) as client:
        list_apps(
            client, output, project=project, health=health, sync=sync, selector=selector, image=image, chart=chart
        )


@_command("List Palette apps with their state and their Argo CD apps.", "SEARCH is a part of their name.")
@click.argument("search", required=False)
@click.option("--ready/--not-ready", default=None, help="Only those that Crossplane calls ready, or not ready.")
@click.option("--synced/--not-synced", default=None, help="Only those that Crossplane calls synced, or not synced.")
@click.option("--matched/--unmatched", default=None, help="Only those that match an Argo CD app, or none.")
@_list_option("--profile", what="profile")
@_output_option("table", "json")
@url_option
def palette(
    search: str | None,
    ready: bool | None,
    synced: bool | None,
    matched: bool | None,
    profile: list[str],
    output: str,
    **target: Any,
) -> None:
    from gateway.cli.terminal.palette import list_palette_apps

    where = {"search": search, "ready": ready, "synced": synced, "profile": profile or None}
    with open_client(**target) as client:
        list_palette_apps(client, output, where, matched=matched)


@_command("Show an app's state, its cause and its last deploys.", f"{_APP_HELP} It may also name a Palette app.")
@click.argument("app", shell_complete=_complete_app)
@_output_option("table", "json")
@url_option
def show(app: str, output: str, **target: Any) -> None:
    from gateway.cli.terminal.names import read_app_name
    from gateway.cli.terminal.palette import ID_PREFIX, show_by_id
    from gateway.cli.terminal.show import show_app

    if app.startswith(ID_PREFIX):
        with open_client(**target) as client:
            show_by_id(client, output, app)
        return
    name = read_app_name(app)
    with open_client(**target) as client:
        show_app(client, output, name)


@_command("List deploys with their commits and changes.", f"The newest comes first. {_APP_HELP}")
@click.argument("app", required=False, shell_complete=_complete_app)
@click.option(
    "--since", metavar="WHEN", callback=past_time_flag, help=f"{_SINCE_HELP} Default: 24h, or any for an APP."
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", default=20, help="The most deploys. Default: 20.")
@_project_option
@_selector_option
@_output_option("table", "json")
@url_option
def changes(
    app: str | None, since: datetime | None, limit: int, project: list[str], selector: str, output: str, **target: Any
) -> None:
    from gateway.cli.terminal.changes import list_changes
    from gateway.cli.terminal.names import read_app_name

    name = None if app is None else read_app_name(app)
    if since is None and name is None:
        since = datetime.now(UTC) - timedelta(days=1)
    with open_client(**target) as client:
        list_changes(client, output, name, since=since, limit=limit, project=project, selector=selector)


@_command(
    "Write release notes between two deploys or environments.",
    f"It lists what TO has and FROM lacks. Each is APP for what that app runs, or APP#DEPLOY. {_APP_HELP}",
)
@click.argument("earlier", metavar="FROM", shell_complete=_complete_app)
@click.argument("later", metavar="TO", shell_complete=_complete_app)
@_output_option("text", "markdown", "json")
@url_option
def compare(earlier: str, later: str, output: str, **target: Any) -> None:
    from gateway.cli.terminal.compare import compare_sides, read_side

    sides = read_side(earlier), read_side(later)
    with open_client(**target) as client:
        compare_sides(client, output, *sides)


@_command(
    "Preview what merging a revision would do to every app.",
    "REVISION is a commit, a branch, or a ref such as refs/pull/12/head. Without it, the checkout's working tree is "
    "previewed. Exit codes: 0 done, 1 an error or a merge conflict, 2 bad usage, 3 a risk, with --exit-code.",
)
@click.argument("revision", required=False)
@click.option("--base", metavar="BRANCH", help="The branch to merge into. Default: the repository's default branch.")
@click.option("--repo", metavar="URL", help="The repository. Default: the checkout's origin.")
@_output_option("text", "markdown", "json", described="markdown is a pull request's comment.")
@click.option(
    "--max-characters",
    type=click.IntRange(min=400),
    metavar="N",
    default=65_000,
    help="The most that -o markdown prints. Default: 65,000.",
)
@click.option("--exit-code", is_flag=True, help="Exit with 3 if there is a risk.")
@url_option
def preview(
    revision: str | None,
    base: str | None,
    repo: str | None,
    output: str,
    max_characters: int,
    exit_code: bool,
    **target: Any,
) -> None:
    from gateway.cli.terminal.preview import print_preview
    from gateway.cli.terminal.preview_targets import open_preview_client

    for name, text in (("REVISION", revision), ("--base", base), ("--repo", repo)):
        if text is not None and not (text.strip() and text.isprintable()):
            raise click.BadParameter("it is empty, or has a control character", param_hint=name)
    with open_preview_client(repo, revision, base, **target) as (client, proposal):
        has_risks = print_preview(client, proposal, output, max_characters)
    if exit_code and has_risks:
        raise click.exceptions.Exit(3)


@_command(
    "List what each service runs in each environment.",
    "A cell has the tag of the service's own image, or else its revision, then anything but Healthy and Synced.",
)
@click.argument("service", nargs=-1)
@click.option("--commit", metavar="SHA", callback=_read_commit, help="Say whether each app has deployed this commit.")
@_project_option
@_selector_option
@_output_option("table", "json")
@url_option
def services(
    service: Sequence[str], commit: str | None, project: list[str], selector: str, output: str, **target: Any
) -> None:
    from gateway.cli.terminal.services import list_services

    with open_client(**target) as client:
        list_services(client, output, list(service), commit=commit, project=project, selector=selector)


@_command("Show DORA's five figures and their trends.")
@click.option("--since", metavar="WHEN", default="90d", callback=past_time_flag, help=f"{_SINCE_HELP} Default: 90d.")
@click.option(
    "--until", metavar="WHEN", callback=past_time_flag, help="The period's end, in the same forms. Default: now."
)
@click.option(
    "--by",
    metavar="GROUP",
    callback=_read_grouping,
    shell_complete=_complete_from(_GROUPINGS),
    help=f"A row for each {', '.join(_GROUPINGS)} or label=KEY.",
)
@_project_option
@_selector_option
@_output_option("table", "json", "csv", described="json prints the GraphQL reply, and csv a row for each group.")
@url_option
def metrics(
    since: datetime,
    until: datetime | None,
    by: str | None,
    project: list[str],
    selector: str,
    output: str,
    **target: Any,
) -> None:
    from gateway.cli.terminal.metrics import report_metrics

    if until and until <= since:
        raise click.BadParameter("it must be after --since, which is 90d by default", param_hint="--until")
    with open_client(**target) as client:
        report_metrics(client, output, since=since, until=until, by=by, project=project, selector=selector)


@_command(
    "Wait until apps are Synced and Healthy.",
    f"Name the apps, select them, or give only --commit for every app that the commit changes. {_APP_HELP} "
    "Exit codes: 0 done, 1 an error, 2 bad usage, 3 Degraded, a failed sync or an undone commit, 4 timed out, "
    "5 no such app.",
)
@click.argument("app", nargs=-1, shell_complete=_complete_app)
@_selector_option
@click.option("--commit", metavar="SHA", callback=_read_commit, help="Also wait until they run this commit's changes.")
@click.option("--repo", metavar="URL", help="The commit's repository. Default: the checkout's origin, or any.")
@click.option("--palette", is_flag=True, help="Also wait until their Palette counterparts are ready.")
@click.option(
    "--timeout", metavar="DURATION", default="10m", callback=duration_flag, help="0 waits for no change. Default: 10m."
)
@url_option
def wait(
    app: Sequence[str],
    selector: str,
    commit: str | None,
    repo: str | None,
    palette: bool,
    timeout: timedelta,
    **target: Any,
) -> None:
    from gateway.cli.terminal.awaited import Awaited, ChangedApps, NamedApps, SelectedApps
    from gateway.cli.terminal.names import app_filter, read_app_name
    from gateway.cli.terminal.wait import wait_for_apps

    if not (app or selector or commit):
        raise click.UsageError("give an APP, --selector or --commit")
    if app and selector:
        raise click.UsageError("give apps by name or by --selector, not both")
    if repo and (app or not commit):
        raise click.UsageError("--repo goes with --commit, and no APP")
    names, where = list(map(read_app_name, app)), app_filter(labelSelector=selector)
    with open_client(**target) as client:
        awaited: Awaited
        if names:
            awaited = NamedApps(client, names, commit, palette=palette)
        elif commit:
            awaited = ChangedApps(client, where, commit, repo, palette=palette)
        else:
            awaited = SelectedApps(client, where, palette=palette)
        wait_for_apps(client, awaited, commit, timeout)


_OPERATION_HELP = (
    f"It prints what would change, and waits until Argo CD's sync ends. Writes must be allowed. {_APP_HELP} Exit "
    "codes: 0 done, 1 an error or a refusal, 2 bad usage, 3 the sync failed, 4 timed out, 5 no such app."
)
_prune_option = click.option("--prune", is_flag=True, help="Also delete the objects that are no longer in the source.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only print what would change, and write nothing.")
_operation_timeout_option = click.option(
    "--timeout", metavar="DURATION", default="10m", callback=duration_flag, help="0 does not wait. Default: 10m."
)


@_command("Sync an app.", _OPERATION_HELP)
@click.argument("app", shell_complete=_complete_app)
@click.option("--revision", metavar="R", help="A branch, tag, commit or version. Default: the app's target.")
@_prune_option
@_dry_run_option
@_operation_timeout_option
@url_option
def sync(app: str, revision: str | None, prune: bool, dry_run: bool, timeout: timedelta, **target: Any) -> None:
    from gateway.cli.terminal.names import read_app_name
    from gateway.cli.terminal.operations import Options, sync_app

    if revision is not None and not revision.strip():
        raise click.BadParameter("it is empty", param_hint="--revision")
    name = read_app_name(app)
    with open_client(**target) as client:
        sync_app(client, name, revision, Options(prune, dry_run, timeout))


@_command("Roll an app back, by default to its last good deploy.", f"DEPLOY is a deploy's number. {_OPERATION_HELP}")
@click.argument("app", shell_complete=_complete_app)
@click.argument("deploy", type=click.IntRange(0, 2**31 - 1), required=False)
@_prune_option
@_dry_run_option
@_operation_timeout_option
@url_option
def rollback(app: str, deploy: int | None, prune: bool, dry_run: bool, timeout: timedelta, **target: Any) -> None:
    from gateway.cli.terminal.names import read_app_name
    from gateway.cli.terminal.operations import Options, roll_back

    name = read_app_name(app)
    with open_client(**target) as client:
        roll_back(client, name, deploy, Options(prune, dry_run, timeout))


COMMANDS = [sync, rollback, apps, show, changes, compare, preview, services, palette, metrics, wait]
