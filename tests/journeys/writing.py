"""Documents that write, and a plane of a test module's own to send them to."""

import logging
from contextlib import contextmanager

from tests.lab.fleet import ARGO
from tests.lab.git import GitDaemon
from tests.running import serving
from tests.writes.scratch import Scratch

APP = "{ app { name operation { phase } } }"
CHANGES = "{ succeeded entries { subject action diff error } }"
SYNC = f"""mutation($id: ID!, $revision: String, $prune: Boolean! = false, $dryRun: Boolean! = false) {{
    gitOpsSync(id: $id, revision: $revision, prune: $prune, dryRun: $dryRun) {APP} }}"""
ROLLBACK = f"""mutation($id: ID!, $to: Int! = 0, $uid: String, $prune: Boolean! = false, $dryRun: Boolean! = false) {{
    gitOpsRollback(id: $id, deployId: $to, appUid: $uid, prune: $prune, dryRun: $dryRun) {APP} }}"""
REFRESH = f"mutation($id: ID!, $hard: Boolean! = false) {{ gitOpsRefresh(id: $id, hard: $hard) {APP} }}"
TERMINATE = f"mutation($id: ID!) {{ gitOpsTerminate(id: $id) {APP} }}"
DIFF, APPLY, DELETE = (
    f"""{kind}($manifests: String!, $plane: String, $options: {options}) {{
        {field}(manifests: $manifests, plane: $plane, options: $options) {CHANGES} }}"""
    for kind, field, options in (
        ("query", "gitOpsDiff", "GitOpsApplyOptions"),
        ("mutation", "gitOpsApply", "GitOpsApplyOptions"),
        ("mutation", "gitOpsDelete", "GitOpsDeleteOptions"),
    )
)
POLICY = """
p, role:viewer, applications, get, team/*, allow
p, role:operator, applications, sync, team/*, allow
g, role:operator, role:viewer
g, readers, role:viewer
g, writers, role:operator
"""
SOURCE = {"repoURL": "https://git.example/cfg", "path": "web", "targetRevision": "main"}


class QuietPlane(Scratch):
    """A namespace that stands for Argo CD's, with no controller. In it `reader` may read and `writer` may write."""

    def __init__(self, kubernetes):
        super().__init__(kubernetes)
        self.reader, self.writer, self.nobody = (kubernetes.tokens[user] for user in ("reader", "writer", "nobody"))
        self.create(self.config_map("argocd-rbac-cm", **{"policy.csv": POLICY}))
        self.create(self.object(ARGO, "AppProject", "team", spec={"sourceRepos": ["*"]}))
        self.grant("readers", ("*", "*", "get list watch"))
        self.grant("writers", ("*", "*", "get create patch delete"))

    def application(self, name, project="team", **spec):
        return self.object(ARGO, "Application", name, spec={"project": project, "source": SOURCE, **spec})

    def id(self, name):
        return f"GitOpsApp:lab/{self.name}/{name}"

    def serving(self, **settings):
        """Its own account is the administrator's, so whatever it did in a caller's place would succeed."""
        where = {"kubeconfig": self.kubernetes.kubeconfig, "namespace": [self.name], "argocd_namespace": self.name}
        switches = {"kubernetes_auth": True, "allow_writes": True, "git_allow": [GitDaemon.ALLOW]}
        return serving(**where | switches | settings)


@contextmanager
def audit_lines():
    """The fields of each audit line that gateways in this process write."""
    lines, log, handler = [], logging.getLogger("gateway.audit"), logging.Handler()
    handler.emit, level = lambda record: lines.append(record.fields), log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield lines
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
