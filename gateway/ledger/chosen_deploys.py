"""Compares two deploys that a caller chose by number, from Argo CD's history or from the ledger."""

from gateway.compare import Comparison
from gateway.errors import NotFound
from gateway.ledger.deploys import AppDeploy
from gateway.ledger.joins import LedgerJoins, compare_deploys
from gateway.model.application import App
from gateway.render.state import AppState

_MASKED = "the ledger has masked a setting of one of these deploys, so that setting cannot be compared"


async def chosen_deploy(joins: LedgerJoins, app: App, deploy_id: int, argument: str) -> AppDeploy:
    """Find a deploy of the app as it exists today. Raises NotFound, which names the argument."""
    listed = next((deploy for deploy in app.deploys if deploy.deploy_id == deploy_id), None)
    found = AppDeploy(app, listed) if listed else await joins.numbered_deploy(app, deploy_id)
    if found is None:
        ids = [deploy.deploy_id for deploy in app.deploys]
        known = f"lists {min(ids)} to {max(ids)}" if ids else "lists none"
        raise NotFound(
            f"{argument}: {app.id} has no deploy {deploy_id}: Argo CD {known}, and the ledger does not have it"
        )
    return found


async def compare_chosen(joins: LedgerJoins, earlier: AppDeploy | AppState, later: AppDeploy | AppState) -> Comparison:
    """Compare two deploys or states. Where only the ledger has one, its masked settings must not seem to differ."""
    sides = (earlier, later)
    old, new = (side.state if isinstance(side, AppDeploy) else side for side in sides)
    stored = [side.stored if isinstance(side, AppDeploy) else None for side in sides]
    if not any(stored):
        return Comparison(old, new)
    if old.app.id == new.app.id and old.deploy and new.deploy:
        first = await joins.numbered_deploy(old.app, old.deploy.deploy_id)
        second = await joins.numbered_deploy(new.app, new.deploy.deploy_id)
        if first and second:
            return compare_deploys(first, second)
    old_images, new_images = ((each.images or None) if each else None for each in stored)
    is_masked = any(each and each.secrets for each in stored)
    return Comparison(old, new, _MASKED if is_masked else None, (old_images, new_images))
