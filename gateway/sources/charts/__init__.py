"""Reads packaged charts from Helm repositories and OCI registries.

Kinds of source
---------------
Written as                                       Is read from
===============================================  =======================================================================
`repoURL: https://charts.example`, `chart: web`  That repository's `index.yaml`, then the archive that it names by a
                                                   relative, absolute or `oci://` URL
`repoURL: registry.example/team`, `chart: web`   The registry's `team/web`. Versions are tags, with `_` for `+`
`repoURL: oci://registry.example/team/web`,      The artifact with the digest that Argo CD recorded: a chart, or any
  `path: .`                                        single tar layer with a chart at `path`
A dependency's `repository`: `https://` or       That repository or registry. As in Argo CD, dependencies are downloaded
  `oci://`                                         only if one is missing from `charts/`
A dependency's `repository`: `@name` or          The URL of the repository Secret with that `name`
  `alias:name`

Value files, file parameters and `.argocd-source` files inside the archive apply. The `origin` of a value is its file's
path in the chart, such as `values.yaml` or, for a dependency, `charts/NAME-VERSION.tgz/values.yaml`.

Credentials
-----------
The first of these that applies is used:

1. The `repository` Secret with that URL or name and the app's project, else the one with no project.
2. The `repo-creds` Secret with the longest matching prefix. The prefix must include the whole host and port.
3. For an `oci://` dependency, the Secret of a registry whose URL is a prefix of the dependency's, or the reverse.
4. Credentials written in the URL.

A host is verified with its own entry in `argocd-tls-certs-cm`. One that has none, such as a token service, may use the
repository's entry or the system's CAs. Which certificates are trusted follows Go's rules.

Versions
--------
Case                              Version used
================================  ===================================================================================
An app or a deploy                The one that Argo CD recorded
An app with no status             The highest that `targetRevision` admits today, by the same rules as Helm
                                    (Masterminds semver). `1.*` skips prereleases, and `>=1.0.0-0` admits them
A dependency with `Chart.lock`    The locked one. If it is outside the range in `Chart.yaml`, the values are
                                    incomplete. The lock's digest is not checked
A dependency with a range and no  The highest today. Argo CD may still have an older one in its cache, so a search by
  lock                              version that does not match is in doubt
`1.2` in a Helm repository        The version `1.2` if there is one, else the highest `1.2.x`, as Helm chooses
`1.2` in a registry               The tag `1.2`

Cache
-----
`--chart-memory-bytes` bounds the cache. Half holds archives, and half holds indexes, tags and OCI manifests. Each set
of credentials has its own entries, so an app never gets a chart that only another app may fetch.

A registry's archive must match the digest in its manifest. An index's digest may be stale: as Helm does, the gateway
reads whatever the entry's URL gives, and never another archive that has the listed digest.

What                                           Is reused for
=============================================  ======================================================================
An index, a list of tags, or the archive and   `--git-poll-seconds` each. An index or an archive is then revalidated,
  values that a version range gives              and parsed again only if it changed
An archive whose digest in the index is stale  The same
Any other exact version                        Five minutes for the archive, and five for its values and objects. It
                                                 is then revalidated, and stays in use if its repository is down
A failure                                      15 s

If a version that the gateway has read is published again with other files, Argo CD may have either, since it caches
charts. That version then counts as unread until the gateway restarts: values and manifests are incomplete, and say why.

A new version, or the end of an outage, shows in the next query after that time. It sends subscribers no event by
itself.

An index, in YAML or JSON, is written to a temporary file and parsed as a stream. Only each version's number, URL and
digest are kept. A generated index of 280 MB, with 150,000 versions of 300 charts, served on loopback, left 6.6 MB in
the cache and raised the process's peak resident memory by 8 MB.
"""

from gateway.sources.charts.archives import ChartArchive
from gateway.sources.charts.records import DEFAULT_CHART_MEMORY_BYTES, RECHECK_SECONDS, ChartRequest, Package
from gateway.sources.charts.repositories import ChartRepository

__all__ = [
    "DEFAULT_CHART_MEMORY_BYTES",
    "RECHECK_SECONDS",
    "ChartArchive",
    "ChartRepository",
    "ChartRequest",
    "Package",
]
