"""What is watched in a cluster, and with which timeouts."""

from dataclasses import dataclass, field

from gateway.model.kinds import ARGOCD_GROUPS, ConfigMapNames


@dataclass(frozen=True)
class WatchOptions:
    namespaces: tuple[str, ...] = ()
    argocd_namespace: str = "argocd"
    argocd_groups: tuple[str, ...] = ARGOCD_GROUPS
    config_maps: ConfigMapNames = field(default_factory=ConfigMapNames)
    read_secrets: bool = True
    page_size: int = 500
    compress_lists: bool = True
    # The rest are seconds.
    probe_interval: float = 2  # with `answer_timeout`, bounds how long a dead server goes unnoticed
    answer_timeout: float = 6
    max_backlog: float = 3  # a watch whose events come later than this is stale
    page_timeout: float = 60  # of silence, within a list
    watch_seconds: int = 30  # the server ends each watch within this, so a longer silence is an error
    discovery_interval: float = 10  # between checks for a kind that is not served
    forbidden_interval: float = 60
    first_retry: float = 0.25
    longest_retry: float = 4
