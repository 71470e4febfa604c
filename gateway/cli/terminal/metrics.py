"""The `metrics` command: DORA's five figures for a period, each with its trend."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from gateway.cli.terminal.client import PLANES, Client, Record, field_of, planes_of, read
from gateway.cli.terminal.deploys import COVERAGE, Coverage, warn_of_coverage
from gateway.cli.terminal.failures import CommandError
from gateway.cli.terminal.names import app_filter
from gateway.cli.terminal.output import NONE, Cell, Text, join, note, print_lines, print_reply, table
from gateway.cli.terminal.spreadsheets import Value, as_text, csv_lines
from gateway.cli.terminal.times import clock_time, short_duration

_DOCUMENT = f"""query Metrics(
  $where: GitOpsScope, $since: DateTime!, $until: DateTime, $by: GitOpsGrouping, $label: String,
  $interval: GitOpsInterval!
) {{
  total: gitOpsDeliveryMetrics(where: $where, since: $since, until: $until, by: $by, label: $label) {{
    {COVERAGE}
    reason
    rows {{ ...Figures }}
  }}
  trend: gitOpsDeliveryMetrics(
    where: $where, since: $since, until: $until, by: $by, label: $label, interval: $interval
  ) {{
    rows {{ ...Figures }}
  }}
  {PLANES}
}}
fragment Figures on GitOpsDeliveryMetrics {{
  group since until deploys knownDays deploysPerDay failedDeploys changeFailRate reworkRate failedSyncs unjudged
  leadTime {{ count medianSeconds p90Seconds }}
  recoveryTime {{ count medianSeconds p90Seconds }}
}}"""
_BARS = "▁▂▃▄▅▆▇█"
_NO_BAR = "·"


class _Durations(Record, frozen=True):
    count: int
    median_seconds: float | None
    p90_seconds: float | None


class _Row(Record, frozen=True):
    group: str | None
    since: datetime
    until: datetime
    deploys: int
    known_days: float
    deploys_per_day: float | None
    lead_time: _Durations
    failed_deploys: int
    change_fail_rate: float | None
    recovery_time: _Durations
    rework_rate: float | None
    failed_syncs: int
    unjudged: int

    @property
    def rework(self) -> int:
        return round((self.rework_rate or 0) * self.deploys)


class _Figure(NamedTuple):
    title: str
    value_of: Callable[[_Row], float | None]
    write: Callable[[float], str]
    detail_of: Callable[[_Row], str]


def _percentage(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def _rate(per_day: float) -> str:
    return f"{per_day:,.0f}" if per_day >= 10 else f"{per_day:.2g}"


def _spread(durations: _Durations, noun: str) -> str:
    if durations.p90_seconds is None:
        return ""
    plural = "" if durations.count == 1 else "s"
    return f"median of {durations.count:,} {noun}{plural}; 90% within {short_duration(durations.p90_seconds)}"


_FIGURES = (
    _Figure(
        "Deploys/day",
        lambda row: row.deploys_per_day,
        _rate,
        lambda row: f"{row.deploys:,} in {_rate(row.known_days)} known days",
    ),
    _Figure(
        "Lead time",
        lambda row: row.lead_time.median_seconds,
        short_duration,
        lambda row: _spread(row.lead_time, "commit"),
    ),
    _Figure(
        "Fail rate",
        lambda row: row.change_fail_rate,
        _percentage,
        lambda row: (
            f"{row.failed_deploys:,} of {row.deploys:,} deploys; failed syncs, not in the rate: {row.failed_syncs:,}"
        ),
    ),
    _Figure(
        "Recovery",
        lambda row: row.recovery_time.median_seconds,
        short_duration,
        lambda row: _spread(row.recovery_time, "failure"),
    ),
    _Figure(
        "Rework", lambda row: row.rework_rate, _percentage, lambda row: f"{row.rework:,} of {row.deploys:,} deploys"
    ),
)
_CSV_COLUMNS: dict[str, Callable[[_Row], Value]] = {
    "group": lambda row: row.group and as_text(_group_name(row)),
    "since": lambda row: f"{row.since:%Y-%m-%dT%H:%M:%SZ}",
    "until": lambda row: f"{row.until:%Y-%m-%dT%H:%M:%SZ}",
    "deploys": attrgetter("deploys"),
    "known_days": attrgetter("known_days"),
    "deploys_per_day": attrgetter("deploys_per_day"),
    "lead_time_count": attrgetter("lead_time.count"),
    "lead_time_median_seconds": attrgetter("lead_time.median_seconds"),
    "lead_time_p90_seconds": attrgetter("lead_time.p90_seconds"),
    "failed_deploys": attrgetter("failed_deploys"),
    "change_fail_rate": attrgetter("change_fail_rate"),
    "recovery_time_count": attrgetter("recovery_time.count"),
    "recovery_time_median_seconds": attrgetter("recovery_time.median_seconds"),
    "recovery_time_p90_seconds": attrgetter("recovery_time.p90_seconds"),
    "rework_deploys": attrgetter("rework"),
    "rework_rate": attrgetter("rework_rate"),
    "failed_syncs": attrgetter("failed_syncs"),
    "unjudged": attrgetter("unjudged"),
}


def sparkline(values: Sequence[float | None]) -> str:
    """Draw a bar for each value, from zero to the largest. Only zero gets the lowest bar, and None gets a dot."""
    largest = max((value for value in values if value), default=1)

    def bar(value: float | None) -> str:
        if value is None:
            return _NO_BAR
        return _BARS[max(round(value / largest * (len(_BARS) - 1)), 1) if value else 0]

    return "".join(map(bar, values))


def _value(figure: _Figure, row: _Row) -> str:
    value = figure.value_of(row)
    return "-" if value is None else figure.write(value)


def _trend(figure: _Figure, rows: list[_Row]) -> Text:
    return Text(sparkline([figure.value_of(row) for row in rows]), "cyan")


def _group_name(row: _Row) -> str:
    return (row.group or NONE).removeprefix("GitOpsApp:")


def _without_unknown_rates(rows: list[_Row]) -> list[_Row]:
    """Take the frequency from each row for whose period no deploys are known. It is not zero."""
    return [row if row.known_days else replace(row, deploys_per_day=None) for row in rows]


def _figures_table(total: _Row, trend: list[_Row]) -> list[Text]:
    rows: list[list[Cell]] = [
        [figure.title, _value(figure, total), _trend(figure, trend), figure.detail_of(total)] for figure in _FIGURES
    ]
    return table(["FIGURE", "VALUE", "TREND", "DETAIL"], rows)


def _groups_table(heading: str, totals: list[_Row], trend: list[_Row]) -> list[Text]:
    trends: defaultdict[str | None, list[_Row]] = defaultdict(list)
    for row in trend:
        trends[row.group].append(row)
    columns: list[Sequence[Cell]] = [
        [_group_name(row) for row in totals],
        [f"{row.deploys:,}" for row in totals],
        [f"{row.failed_deploys:,}" for row in totals],
    ]
    for figure in _FIGURES:
        width = max(len(_value(figure, row)) for row in totals)
        columns.append([join([_value(figure, row).ljust(width), _trend(figure, trends[row.group])]) for row in totals])
    headings = [heading.upper(), "DEPLOYS", "FAILED", *(figure.title.upper() for figure in _FIGURES)]
    return table(headings, zip(*columns, strict=True))


def _csv(totals: list[_Row], coverage: Coverage) -> list[str]:
    """Write the report's rows. Each says whether the report is complete, since a file does not keep the warnings."""
    complete = "true" if coverage.complete else "false"
    rows = [[*(value_of(row) for value_of in _CSV_COLUMNS.values()), complete] for row in totals]
    return csv_lines([[*_CSV_COLUMNS, "complete"], *rows])


def _interval_for(period: timedelta) -> str:
    """Choose the interval that keeps a trend to about fifteen bars."""
    if period <= timedelta(days=15):
        return "day"
    if period <= timedelta(days=130):
        return "week"
    return "month"


def report_metrics(
    client: Client,
    output: str,
    *,
    since: datetime,
    until: datetime | None,
    by: str | None,
    project: Sequence[str],
    selector: str,
) -> None:
    """`by` is a grouping in lower case, or `label=KEY`."""
    grouping, _, label = (by or "").partition("=")
    interval = _interval_for((until or datetime.now(UTC)) - since)
    where = app_filter(project=project, labelSelector=selector)
    reply = client.ask(
        _DOCUMENT,
        where=where,
        since=since,
        until=until,
        by=grouping.upper() or None,
        label=label or None,
        interval=interval.upper(),
    )
    if output == "json":
        print_reply(reply, indent=True)
    if not (report := field_of(reply, "total")):
        return
    totals = _without_unknown_rates(read(report["rows"], list[_Row]))
    trend = read((field_of(reply, "trend") or {}).get("rows", []), list[_Row])
    coverage = read(report["coverage"], Coverage)
    trend = _without_unknown_rates(trend)
    if coverage.gaps or coverage.since is None or since < coverage.since:
        warn_of_coverage(client, coverage, since)
    elif report["reason"]:
        client.add_warning(f"coverage is incomplete: {report['reason']}")
    has_figures = any(row.deploys or row.failed_syncs for row in totals)
    if not has_figures and coverage.since is None and all(plane.stale for plane in planes_of(reply)):
        raise CommandError("the figures are not known, since no plane could be read and no ledger has this period")
    if unjudged := sum(row.unjudged for row in totals):
        client.add_warning(f"deploys whose changes are not known, which count with no lead time: {unjudged:,}")
    if output == "json":
        return
    if output == "csv":
        print_lines(_csv(totals, coverage))
        return
    period = f"from {clock_time(since)} to {clock_time(until)}" if until else f"since {clock_time(since)}"
    if not has_figures:
        note(f"No deploys found {period}.")
        return
    print_lines(_groups_table(label or grouping, totals, trend) if by else _figures_table(totals[0], trend))
    note(f"Deploys {period}. A trend has a bar for each {interval}, and {_NO_BAR} where there is no figure.")
