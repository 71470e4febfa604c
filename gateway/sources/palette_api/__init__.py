"""Live deployment state from Spectro Cloud Palette's REST API.

A 404 with Palette's code `ResourceNotFound` means that there is no such deployment. On the first page of a list, it
means that the project has no deployments. Any other 404 may come from a proxy, so it is `SOURCE_UNAVAILABLE`.

What is unconfirmed without a live Palette
------------------------------------------
- Whether the tenant's scope also lists projects' deployments.
- Whether the 404 for an empty list always carries the code `ResourceNotFound`.
- Whether a deleted deployment stays in the list for a time.
- The full set of `state` and `clusterHealth` values. Both are passed through as text.
- Whether list items always carry labels.
- Whether a project's list of profiles has the tenant's too, and whether each item lists all of its versions.
- The rate limits of a self-hosted Palette.
"""

from gateway.sources.palette_api.client import PaletteApi
from gateway.sources.palette_api.options import PaletteOptions
from gateway.sources.palette_api.records import ANY_PROJECT, Deployment, DeploymentKey, Tier

__all__ = ["ANY_PROJECT", "Deployment", "DeploymentKey", "PaletteApi", "PaletteOptions", "Tier"]
