"""How far one commit has come in one app."""

from enum import Enum
from typing import NamedTuple

from gateway.compare.comparer import Comparer
from gateway.errors import GatewayError
from gateway.formats.times import Timestamp
from gateway.model.application import App
from gateway.model.metadata import Record


class CommitState(Enum):
    UNAFFECTED = "UNAFFECTED"
    WAITING = "WAITING"
    APPLIED = "APPLIED"
    UNDONE = "UNDONE"


class Progress(NamedTuple):
    state: CommitState
    reason: str | None = None  # why it is WAITING or UNDONE
    # Why the state is not certain. With APPLIED or UNAFFECTED, nothing that is known of the commit is still to come.
    doubt: str | None = None
    is_tracked: bool = True  # False if the app follows a branch, tag or commit that lacks the commit
    # When the first sync that applied it began. If the commit edits the Application, that may be the parent's sync.
    applied_at: Timestamp | None = None
    was_attempted: bool = False  # The app's last operation was for a state that has the commit.


class AppProgress(Record, frozen=True):
    app: App
    progress: Progress | GatewayError

    @property
    def tracked(self) -> bool:
        return isinstance(self.progress, GatewayError) or self.progress.is_tracked

    @property
    def reason(self) -> str | None:
        return None if isinstance(self.progress, GatewayError) else self.progress.reason


UNAFFECTED = Progress(CommitState.UNAFFECTED)
_LEAST_DONE_FIRST = (CommitState.WAITING, CommitState.UNDONE, CommitState.APPLIED, CommitState.UNAFFECTED)


def combined(parts: list[Progress]) -> Progress:
    """Return the progress of a commit that reaches the app in several ways, such as its files and its Application."""
    on_its_way = [part for part in parts if part.is_tracked and part.state is not CommitState.UNAFFECTED]
    slowest = min(on_its_way or parts, key=lambda part: _LEAST_DONE_FIRST.index(part.state))
    if slowest.state is CommitState.UNDONE and any(part.state is CommitState.APPLIED for part in on_its_way):
        slowest = next(part for part in on_its_way if part.state is CommitState.APPLIED)
    is_certain = slowest.state is CommitState.WAITING and slowest.doubt is None
    return slowest._replace(
        doubt=None if is_certain else next((part.doubt for part in (slowest, *parts) if part.doubt), None),
        was_attempted=any(part.was_attempted for part in parts),
    )


def without_a_sync(comparer: Comparer, app: App, progress: Progress, doubt: str | None) -> Progress:
    """Qualify a progress that rests on a Synced status alone. `doubt` is why the cluster may not have that state."""
    if doubt is None:
        return progress
    if comparer.may_ignore_differences_of(app) and progress.state is CommitState.APPLIED:
        return progress._replace(state=CommitState.WAITING, reason=doubt, doubt=doubt)
    return progress._replace(doubt=progress.doubt or doubt)


def short(revision: str | None) -> str:
    return (revision or "no revision")[:7]
