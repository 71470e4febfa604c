"""The chart as real Helm renders it, and its container as a process."""

import base64
import json
import os
import subprocess
from pathlib import Path
from unittest import mock

import yaml

from gateway.cli.main import serve
from gateway.settings import load_settings
from gateway.sources.kubernetes.kubeconfig import SERVICE_ACCOUNT
from tests.lab import tools
from tests.lab.fleet import IN_CLUSTER, resource
from tests.lab.processes import LOOPBACK, wait_for
from tests.running import COMMAND, serving_command

DEPLOY = Path(__file__).parents[2] / "deploy"
RELEASED = Path(__file__).parents[1] / "released"
NAME = "gitops-gateway"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
# The command, with the one path that a kubelet would have mounted moved to its first argument.
IN_POD = """import pathlib, sys
from gateway.cli import main as cli
from gateway.sources.kubernetes import kubeconfig
kubeconfig.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
cli.main()"""


def helm(*words, values, version=3):
    """Run Helm with the values and an image, and return its output. Raises ValueError with what Helm said."""
    given = json.dumps({"image": {"repository": "registry.example/gateway"}} | values)
    done = subprocess.run([tools.helm(version), *words, "--values=-"], input=given, text=True, capture_output=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stdout


def objects_in(text):
    return [item for item in yaml.safe_load_all(text) if item]


def render(namespace="tools", **values):
    """The objects. Raises ValueError with what Helm said."""
    return objects_in(helm("template", NAME, DEPLOY / "chart", f"--namespace={namespace}", values=values))


def kinds_of(objects):
    return {item["kind"] for item in objects}


def one(objects, kind):
    (found,) = (item for item in objects if item["kind"] == kind)
    return found


def pod_of(objects):
    return one(objects, "Deployment")["spec"]["template"]["spec"]


def settings_of(objects):
    (container,) = pod_of(objects)["containers"]
    given = serve.make_context("serve", container["args"][1:]).params
    with mock.patch.dict(os.environ, {each["name"]: each["value"] for each in container["env"] if "value" in each}):
        return load_settings({name: value for name, value in given.items() if value not in (None, ())})


def account_token(kubernetes, namespace, account, *audiences):
    """Return a ServiceAccount's token. With no audience it is for the API server, as a pod's own token is."""
    flags = [f"--audience={audience}" for audience in audiences]
    return kubernetes.run("kubectl", "create", "token", account, "-n", namespace, *flags).strip()


class Release:
    """The chart, installed in a namespace of its own."""

    def __init__(self, kubernetes, namespace, **values):
        self.kubernetes, self.namespace, self.objects = kubernetes, namespace, render(namespace, **values)
        kubernetes.apply(resource("v1", "Namespace", namespace, labels=RESTRICTED), *self.objects)
        self.account = f"system:serviceaccount:{namespace}:{NAME}"
        home = values.get("argocd", {}).get("namespace", "argocd")
        wait_for("its roles", lambda: self.may("list", "appprojects.argoproj.io", home))

    def may(self, verb, what, namespace="", name=""):
        plural, _, group = what.partition(".")
        asked = {"verb": verb, "resource": plural, "group": group, "namespace": namespace, "name": name}
        review = {"spec": {"user": self.account, "resourceAttributes": asked}}
        _, answer = self.kubernetes.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return answer["status"]["allowed"]

    def run(self, root):
        """What a kubelet would start, with its files under `root`, but listening on loopback."""
        kubernetes, pod = self.kubernetes, pod_of(self.objects)
        (container,) = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
        del mounts["/tmp"]

        def moved(text):
            for path in (*mounts, str(SERVICE_ACCOUNT)):
                text = text.replace(path, f"{root}{path}")
            return text.replace(IN_CLUSTER, kubernetes.url)

        token = account_token(kubernetes, self.namespace, pod["serviceAccountName"])
        files = {f"{SERVICE_ACCOUNT}/token": token, f"{SERVICE_ACCOUNT}/ca.crt": kubernetes.certificate.read_text()}
        for path, volume in mounts.items():
            files |= {f"{path}/{name}": moved(content) for name, content in self._projected(volume)}
        for path, content in files.items():
            Path(moved(path)).parent.mkdir(parents=True, exist_ok=True)
            Path(moved(path)).write_text(content)
        env = {"PATH": os.environ["PATH"], "HOME": str(root)}
        env |= {"KUBERNETES_SERVICE_HOST": LOOPBACK, "KUBERNETES_SERVICE_PORT": str(kubernetes.port)}
        env |= {variable["name"]: moved(self._value(variable)) for variable in container.get("env", ())}
        verb, *flags = map(moved, container["args"])
        assert verb == "serve"
        command = (COMMAND[0], "-c", IN_POD, moved(str(SERVICE_ACCOUNT)))
        here = (f"--host={LOOPBACK}", "--port=0", "--shutdown-delay-seconds=0")
        return serving_command(*flags, *here, log=root / "log", command=command, env=env)

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        wanted = variable["valueFrom"]["secretKeyRef"]
        secret = self.kubernetes.get("secret", wanted["name"], "-n", self.namespace)
        return base64.b64decode(secret["data"][wanted["key"]]).decode()

    def _projected(self, volume):
        for source in volume.get("projected", {}).get("sources", ()):
            ((kind, wanted),) = source.items()
            path = f"/api/v1/namespaces/{self.namespace}/{kind.lower()}s/{wanted['name']}"
            data = self.kubernetes.request("GET", path)[1]["data"]
            for item in wanted["items"]:
                content = data[item["key"]]
                yield item["path"], base64.b64decode(content).decode() if kind == "secret" else content
