"""Live deployment state from Spectro Cloud Palette's REST API."""

from gateway.sources.palette_api.client import PaletteApi
from gateway.sources.palette_api.options import PaletteOptions
from gateway.sources.palette_api.records import ANY_PROJECT, Deployment, DeploymentKey, Tier

__all__ = ["ANY_PROJECT", "Deployment", "DeploymentKey", "PaletteApi", "PaletteOptions", "Tier"]
