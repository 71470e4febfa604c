"""Everything that reads repositories. Only this package and start-up may import it, or what it holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from gateway.app_sets.evaluator import AppSetEvaluator
from gateway.errors import GatewayError
from gateway.fleet.plane import Plane, RecordChange
from gateway.model.kinds import Kind
from gateway.render.reader import RenderReader
from gateway.sources.charts.store import ChartStore
from gateway.sources.git.store import GitStore
from gateway.sources.palette_api import PaletteApi
from gateway.values.masking import Masker


@dataclass(frozen=True)
class Readers:
    git: GitStore
    charts: ChartStore
    app_sets: AppSetEvaluator
    render: RenderReader
    masker: Masker
    palette: PaletteApi | None

    def records_changed(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        """Keep the caches in step with the fleet."""
        if kind is Kind.APP_SET:
            for old, new in changes:
                if new is None:
                    self.app_sets.forget(old.id)
        elif kind is Kind.APPLICATION:
            self._report_new_commits(plane, changes)

    def _report_new_commits(self, plane: Plane, changes: Sequence[RecordChange]) -> None:
        """Tell the git store of the commits that Argo CD has seen, which is often before the store's next poll."""
        moved = [new for old, new in changes if old and new and old.compared != new.compared]
        commits = {
            (pinned.source.fetch_url, app.effective_project, plane.installation.for_object(app), pinned.revision)
            for app in moved
            for pinned in app.compared
            if pinned.revision and pinned.source.is_git
        }
        for url, project, installation, revision in commits:
            with suppress(GatewayError):  # a remote that may not be read is not polled either
                self.git.saw_commit(self.git.remote(url, project, installation), revision)
