"""What a spec that is only proposed may use. Anyone can write a pull request, so it gets no more than is used today."""

from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.metadata import Record

ASKING_PROJECT = ""
WITHHELD = "they are withheld from a proposal, since neither the app, its set nor its parent reads this repository"


def trust_key(url: str) -> str:
    """Return what two spellings of one address share. Another scheme or port is another address."""
    return normalize_repo_url(without_credentials(url).strip().rstrip("/")).removeprefix("oci://")


class Trust(Record, frozen=True, cache_hash=True):
    # Each repository's `trust_key`, with the project whose credentials and rules apply to it, or ASKING_PROJECT.
    repositories: tuple[tuple[str, str], ...] = ()
    withheld_clusters: frozenset[str] = frozenset()  # the names of their Secrets

    def project_for(self, url: str, asking: str) -> str | None:
        """Return the project as which a repository is read, or None if it must be read without credentials."""
        key = trust_key(url)
        return next((project or asking for trusted, project in self.repositories if trusted == key), None)
