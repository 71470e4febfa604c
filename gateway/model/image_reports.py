"""Keeps the images that syncs reported for each object, since an Application holds only its last sync's report."""

from gateway.model.application import App
from gateway.model.applied import is_same_entry
from gateway.model.operation import Operation, SyncedResource

ReportKey = tuple[str | None, str, str | None, str]  # group, kind, namespace and name


def last_reports(app: App) -> dict[ReportKey, SyncedResource]:
    """Return each object's last report. One whose last sync failed has none, since either image may be applied."""
    reports = {_key(report): report for report in app.earlier_reports}
    for report in _results(app.operation):
        if report.failed:
            reports.pop(_key(report), None)
        elif report.images:
            reports[_key(report)] = report
    return reports


def reports_to_keep(earlier: App, app: App) -> tuple[SyncedResource, ...]:
    """Return the value for `app.earlier_reports`: the reports that its last operation does not repeat."""
    if _missed_a_deploy(earlier, app) or app.destination != earlier.destination:
        return ()
    if app.operation == earlier.operation:
        return earlier.earlier_reports
    reports = last_reports(earlier)
    if not reports:
        return ()
    listed = {(each.group, each.kind, each.namespace, each.name) for each in app.managed_resources}
    repeated = {_key(report) for report in _results(app.operation) if report.images}
    if app.operation is None or app.operation.partial or app.operation.dry_run:  # It ran no hooks.
        listed.update(key for key, report in reports.items() if report.hook_type)
    return tuple(report for key, report in reports.items() if key in listed and key not in repeated)


def _missed_a_deploy(earlier: App, app: App) -> bool:
    """Tell whether the app had a deploy whose report neither record holds, so that older reports may be wrong."""
    if is_same_entry(app.deploys, earlier.deploys):
        return False
    operations = (app.operation, earlier.operation)
    seen = {each.started_at for each in operations if each and each.phase == "Succeeded"}
    last_known = earlier.deploys[0].deploy_id if earlier.deploys else -1
    return any(deploy.deploy_id > last_known and deploy.started_at not in seen for deploy in app.deploys)


def _results(operation: Operation | None) -> list[SyncedResource]:
    return operation.resources if operation and not operation.dry_run else []


def _key(report: SyncedResource) -> ReportKey:
    return report.group, report.kind, report.namespace, report.name
