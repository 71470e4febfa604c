"""Every setting of Argo CD up to 3.5, and what it does to the gateway's answers.

A setting has no effect if it changes no answer, or if its effect reaches the gateway through Argo CD's own status or
API, as a health check's does. One that is not in the table takes the rule of its family, at the end of each part.

A newer Argo CD or a fork may have settings that the table lacks. Each is judged by its place and its family.

Unknown                                                               Affects
====================================================================  =================================================
A field of a source, also within a tool's settings or an              That source's values, inputs, manifests and syncs
  `.argocd-source.yaml`
A key of a repository or repo-creds Secret                            The same, for each source in that repository
A key of a cluster's Secret                                           The blockers of that cluster's apps
A Secret's key that is named like a credential, such as               Nothing
  `sshPublicKey`
`helm.*`, `kustomize.*`, `jsonnet.*` or `directory.*` in `argocd-cm`  The values, inputs, manifests and syncs of that
                                                                        tool's sources
`git.*`, `oci.*`, `source.*`, `repository.*` or `manifest*` in        The same, for every source
  `argocd-cm`
`application.sync.*` or `sync.*` in `argocd-cm`                       Blockers and syncs
Any other key of `argocd-cm`                                          Nothing. Only `doctor` names it

`drift` is Argo CD's own comparison, so it holds under any of these.
"""

from enum import Enum, Flag, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple


class Place(Enum):
    """Where a setting is written. Each value names a setting there, in a message."""

    SOURCE = "the source's field {}"
    REPOSITORY = "the repository Secret's key {}"  # also of a repo-creds Secret
    CLUSTER = "the cluster Secret's key {}"
    ARGOCD_CM = "argocd-cm's key {}"
    BUILD_OPTION = "kustomize's build option {}"  # a flag in argocd-cm's kustomize.buildOptions


class Support(Enum):
    FOLLOWED = auto()
    NO_EFFECT = auto()
    NOT_SUPPORTED = auto()
    UNKNOWN = auto()


class Answer(Flag):
    """What a setting can make wrong. Changes and searches come from the first three, and share their doubt."""

    NONE = 0
    VALUES = auto()
    INPUTS = auto()
    MANIFESTS = auto()
    HEAD = auto()  # the commit that `targetRevision` stands for, where Argo CD has not said
    PINNING = auto()  # a sync is left for Argo CD to resolve
    BLOCKERS = auto()

    RENDERING = VALUES | INPUTS | MANIFESTS
    SOURCE = RENDERING | HEAD | PINNING


class Rule(NamedTuple):
    place: Place
    support: Support
    keys: str  # separated by spaces; `*` stands for any text, and a list's items share its path
    affects: Answer = Answer.NONE
    why: str = ""  # for messages
    tool: str | None = None  # only sources that this tool renders are affected
    harmless: tuple[str, ...] = ()  # values that have no effect
    is_conditional: bool = False  # being set is not enough, so the code that sees the condition applies the rule


def _conditional(place: Place, keys: str, affects: Answer, why: str) -> Rule:
    return Rule(place, Support.NOT_SUPPORTED, keys, affects, why, is_conditional=True)


def _under(parent: str, names: str) -> str:
    return " ".join(f"{parent}.{name}" for name in names.split())


_SOURCE, _REPOSITORY, _CLUSTER, _CM, _OPTION = Place
_FOLLOWED, _NO_EFFECT, _NOT_SUPPORTED, _UNKNOWN = Support
_TOOL_ANSWERS = Answer.RENDERING | Answer.PINNING

PLUGIN = _conditional(_SOURCE, "plugin", Answer.INPUTS | Answer.MANIFESTS, "only Argo CD can run a plugin")
TAG_PREFIX_OF_A_REF = _conditional(
    _SOURCE, "tagPrefix", Answer.SOURCE, "Argo CD ignores it when it reads value files through the source's ref"
)
TAG_PREFIX_TOO_EARLY = _conditional(
    _SOURCE, "tagPrefix", Answer.HEAD | Answer.PINNING, "it came with Argo CD 3.5, and this one seems to be older"
)
LFS = _conditional(_REPOSITORY, "enableLfs", Answer.RENDERING, "the content of a file in Git LFS is not fetched")
LFS_IN_ARGOCD_CM = _conditional(_CM, "repositories", Answer.RENDERING, LFS.why)  # until 3.0, with `enableLfs`
EXCLUDED_KINDS = _conditional(
    _CM, "resource.exclusions resource.inclusions", Answer.MANIFESTS, "an object is listed that Argo CD does not apply"
)
PACKAGE_WITHOUT_HELM = _conditional(
    _CM, "helm.enable", Answer.MANIFESTS, "without Helm, Argo CD reads a packaged chart as a plain directory"
)
OPTIONS_OF_A_VERSION = _conditional(
    _CM, "kustomize.buildOptions.*", Answer.MANIFESTS, "only kustomize.buildOptions is applied"
)
OPTIONS_FOR_HELM = _conditional(_OPTION, "--helm-*", Answer.MANIFESTS, "it changes how helmCharts are rendered")

TABLE = (
    # An Application's source, and a hydrator's dry source
    Rule(_SOURCE, _FOLLOWED, "repoURL path chart ref name targetRevision tagPrefix helm kustomize directory"),
    TAG_PREFIX_OF_A_REF,
    TAG_PREFIX_TOO_EARLY,
    Rule(_SOURCE, _FOLLOWED, _under("helm", "valueFiles ignoreMissingValueFiles values valuesObject")),
    Rule(_SOURCE, _FOLLOWED, _under("helm", "parameters parameters.name parameters.value parameters.forceString")),
    Rule(_SOURCE, _FOLLOWED, _under("helm", "fileParameters fileParameters.name fileParameters.path")),
    Rule(_SOURCE, _FOLLOWED, _under("helm", "releaseName namespace kubeVersion apiVersions passCredentials")),
    Rule(_SOURCE, _FOLLOWED, _under("helm", "skipCrds skipTests skipSchemaValidation")),
    Rule(_SOURCE, _NOT_SUPPORTED, "helm.version", _TOOL_ANSWERS, "only Helm 3 and 4 are known", harmless=("v3", "v4")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize", "namePrefix nameSuffix namespace images kubeVersion apiVersions")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize", "commonLabels forceCommonLabels")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize", "labelWithoutSelector labelIncludeTemplates")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize", "commonAnnotations forceCommonAnnotations commonAnnotationsEnvsubst")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize", "replicas replicas.name replicas.count")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize", "components ignoreMissingComponents")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize", "patches patches.path patches.patch patches.options patches.target")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize.patches.target", "group version kind name namespace")),
    Rule(_SOURCE, _FOLLOWED, _under("kustomize.patches.target", "labelSelector annotationSelector")),
    Rule(_SOURCE, _FOLLOWED, "kustomize.version"),  # It is compared with the version of the gateway's program.
    Rule(_SOURCE, _FOLLOWED, _under("directory", "recurse include exclude disableExtensionFilter jsonnet")),
    Rule(_SOURCE, _FOLLOWED, _under("directory.jsonnet", "libs extVars extVars.name extVars.value extVars.code")),
    Rule(_SOURCE, _FOLLOWED, _under("directory.jsonnet", "tlas tlas.name tlas.value tlas.code")),
    PLUGIN,
    PLUGIN._replace(keys=_under("plugin", "name env env.name env.value parameters")),
    PLUGIN._replace(keys=_under("plugin.parameters", "name string map array")),
    Rule(_SOURCE, _UNKNOWN, "helm.* kustomize.* directory.* plugin.*", _TOOL_ANSWERS),
    Rule(_SOURCE, _UNKNOWN, "*", Answer.SOURCE),
    # Repository and repo-creds Secrets. A way to connect that is not followed makes a read fail, but never differ.
    Rule(_REPOSITORY, _FOLLOWED, "url name project type enableOCI insecure insecureOCIForceHttp"),
    Rule(_REPOSITORY, _FOLLOWED, "username password bearerToken sshPrivateKey tlsClientCertData tlsClientCertKey"),
    Rule(_REPOSITORY, _FOLLOWED, "githubAppID githubAppInstallationID githubAppPrivateKey githubAppEnterpriseBaseUrl"),
    Rule(_REPOSITORY, _NO_EFFECT, "proxy noProxy insecureIgnoreHostKey forceHttpBasicAuth"),
    Rule(_REPOSITORY, _NO_EFFECT, "gcpServiceAccountKey useAzureWorkloadIdentity azureActiveDirectoryEndpoint"),
    Rule(_REPOSITORY, _NO_EFFECT, "azureServicePrincipal* depth webhookManifestCacheWarmDisabled"),
    LFS,
    # Other tools keep credentials of their own in these Secrets.
    Rule(_REPOSITORY, _UNKNOWN, "*password* *token* *secret* *key *cert* *.crt *.pem *user* *email* ssh* tls* github*"),
    Rule(_REPOSITORY, _UNKNOWN, "*", Answer.SOURCE),
    # Cluster Secrets. Their labels and annotations are the user's own, but for `skip-reconcile`, which is a blocker.
    Rule(_CLUSTER, _FOLLOWED, "name server project namespaces clusterResources"),
    Rule(_CLUSTER, _NO_EFFECT, "config shard"),
    Rule(_CLUSTER, _UNKNOWN, "*password* *token* *secret* *key *cert* *.crt *.pem *user* *config"),
    Rule(_CLUSTER, _UNKNOWN, "*", Answer.BLOCKERS),
    # argocd-cm
    Rule(_CM, _FOLLOWED, "helm.enable kustomize.enable jsonnet.enable kustomize.buildOptions"),
    PACKAGE_WITHOUT_HELM,
    OPTIONS_OF_A_VERSION,
    EXCLUDED_KINDS,
    LFS_IN_ARGOCD_CM,
    Rule(_CM, _FOLLOWED, "url oidc.config globalProjects server.rbac.rollback.enforce.enable"),
    Rule(_CM, _FOLLOWED, "application.instanceLabelKey application.resourceTrackingMethod installationID"),
    Rule(_CM, _FOLLOWED, "application.sync.requireOverridePrivilegeForRevisionSync"),
    Rule(_CM, _FOLLOWED, "resource.sensitive.mask.annotations cluster.inClusterEnabled"),
    Rule(_CM, _FOLLOWED, "timeout.reconciliation timeout.reconciliation.jitter"),
    Rule(_CM, _NO_EFFECT, "helm.valuesFileSchemes"),  # A value file at a URL is never fetched, and says so.
    Rule(_CM, _NO_EFFECT, "kustomize.path.* kustomize.version.*"),  # See the source's `kustomize.version`.
    Rule(_CM, _NO_EFFECT, "helm.enabled kustomize.enabled jsonnet.enabled"),  # Argo CD ignores these misspellings.
    Rule(_CM, _NO_EFFECT, "helm.repositories repository.credentials configManagementPlugins"),  # from Argo CD 2
    Rule(_CM, _FOLLOWED, "resource.customizations resource.customizations.ignoreDifferences.*"),
    Rule(_CM, _NO_EFFECT, "resource.customizations.* resource.compareoptions"),
    Rule(_CM, _NO_EFFECT, "resource.ignoreResourceUpdatesEnabled resource.respectRBAC resource.customLabels"),
    Rule(_CM, _NO_EFFECT, "resource.includeEventLabelKeys resource.excludeEventLabelKeys"),
    Rule(_CM, _NO_EFFECT, "application.sync.impersonation.enabled application.sync.impersonation.enforced"),
    Rule(_CM, _NO_EFFECT, "timeout.* webhook.* sourceHydrator.* commit.author.*"),
    Rule(_CM, _NO_EFFECT, "accounts.* admin.enabled users.* passwordPattern dex.* oidc.* additionalUrls"),
    Rule(_CM, _NO_EFFECT, "server.rbac.disableApplicationFineGrainedRBACInheritance server.rbac.log.enforce.enable"),
    Rule(_CM, _NO_EFFECT, "ui.* ga.* help.* statusbadge.* exec.* extension.* server.maxPodLogsToRender"),
    Rule(_CM, _NO_EFFECT, "application.links project.links resource.links application.allowedNodeLabels"),
    Rule(_CM, _UNKNOWN, "helm.*", _TOOL_ANSWERS, tool="helm"),
    Rule(_CM, _UNKNOWN, "kustomize.*", _TOOL_ANSWERS, tool="kustomize"),
    Rule(_CM, _UNKNOWN, "jsonnet.* directory.*", _TOOL_ANSWERS, tool="directory"),
    Rule(_CM, _UNKNOWN, "git.* oci.* source.* repository.* manifest*", Answer.SOURCE),
    Rule(_CM, _UNKNOWN, "application.sync.* sync.*", Answer.BLOCKERS | Answer.PINNING),
    Rule(_CM, _UNKNOWN, "*"),  # Any other family is about Argo CD's own servers, so only `doctor` names the key.
    # The flags of kustomize. Those that are followed are the only ones that reach the program.
    Rule(_OPTION, _FOLLOWED, "--load-restrictor=LoadRestrictionsNone --load-restrictor=LoadRestrictionsRootOnly"),
    Rule(_OPTION, _FOLLOWED, "--reorder=legacy --reorder=none"),
    Rule(_OPTION, _FOLLOWED, "--enable-managedby-label --enable-managedby-label=true --enable-managedby-label=false"),
    OPTIONS_FOR_HELM,
    Rule(_OPTION, _NO_EFFECT, "--helm-debug --helm-command=helm"),
    Rule(_OPTION, _NO_EFFECT, "--helm-kube-version"),  # Argo CD's own comes later, and wins.
    # These matter only to plugins and charts, whose use is reported where it occurs.
    Rule(_OPTION, _NO_EFFECT, "--enable-helm --enable-alpha-plugins --enable-exec --enable-star"),
    Rule(_OPTION, _NO_EFFECT, "--network --network-name --mount --env --as-current-user --stack-trace"),
    Rule(_OPTION, _UNKNOWN, "*", Answer.MANIFESTS, tool="kustomize"),
)

_KEYS = [(rule, key) for rule in TABLE for key in rule.keys.split()]
_EXACT = {(rule.place, key): rule for rule, key in reversed(_KEYS) if "*" not in key}
_PATTERNS = [(rule, key.lower()) for rule, key in _KEYS if "*" in key]

SOURCE_FIELDS = frozenset(key for place, key in _EXACT if place is Place.SOURCE)


@lru_cache(maxsize=4096)
def rule_for(place: Place, key: str) -> Rule:
    """Return the first rule that names the key, or else the first whose pattern matches it in any letter case."""
    if rule := _EXACT.get((place, key)):
        return rule
    return next(rule for rule, pattern in _PATTERNS if rule.place is place and fnmatchcase(key.lower(), pattern))
