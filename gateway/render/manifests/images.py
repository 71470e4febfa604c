"""Finds the images that Kubernetes objects name.

A key called `image` is not enough, since it may be a property in a schema, a label, or a virtual machine's disk. So a
field counts only in a Pod's spec, or where a known custom resource has an image.
"""

from collections.abc import Iterable, Iterator
from typing import Any

# The fields that hold an image, by the key of the map that has them, or of the list that has that map.
_Places = dict[str, tuple[str, ...]]


def _image_in(*keys: str) -> _Places:
    return dict.fromkeys(keys, ("image",))


_POD = _image_in("containers", "initContainers", "ephemeralContainers", "volumes")
_SPEC = _image_in("spec")
_WORKFLOW = _image_in("container", "script", "sidecars")
_TEKTON = _image_in("steps", "stepTemplate", "sidecars")

# By API group, or by group and kind where the group's other kinds use these keys for something else.
_CUSTOM_RESOURCES: dict[str, _Places] = {
    "acid.zalan.do": {"spec": ("dockerImage",)} | _image_in("sidecars"),
    "agent.k8s.elastic.co": _SPEC,
    "apm.k8s.elastic.co": _SPEC,
    "argoproj.io/ClusterWorkflowTemplate": _WORKFLOW,
    "argoproj.io/CronWorkflow": _WORKFLOW,
    "argoproj.io/EventSource": _WORKFLOW,
    "argoproj.io/Sensor": _WORKFLOW,
    "argoproj.io/Workflow": _WORKFLOW,
    "argoproj.io/WorkflowTemplate": _WORKFLOW,
    "beat.k8s.elastic.co": _SPEC,
    "elasticsearch.k8s.elastic.co": _SPEC,
    "flink.apache.org": _SPEC,
    "k8s.keycloak.org/Keycloak": _SPEC,
    "kafka.strimzi.io": _image_in(
        "spec", "kafka", "zookeeper", "topicOperator", "userOperator", "kafkaExporter", "cruiseControl"
    ),
    "kibana.k8s.elastic.co": _SPEC,
    "logstash.k8s.elastic.co": _SPEC,
    "monitoring.coreos.com": _image_in("spec", "thanos"),
    "opentelemetry.io": _image_in(
        "spec", "targetAllocator", "additionalContainers", "java", "nodejs", "python", "dotnet", "go"
    ),
    "pkg.crossplane.io": {"spec": ("package",)},
    "postgresql.cnpg.io": {"spec": ("imageName",)} | _image_in("images"),
    "rabbitmq.com/RabbitmqCluster": _SPEC,
    "sparkoperator.k8s.io": _image_in("spec", "template", "driver", "executor", "sidecars"),
    "tekton.dev": _TEKTON,
    "tekton.dev/StepAction": _SPEC,
    "triggers.tekton.dev": _TEKTON,
}
# What looks like a container in these is an example or a pattern.
_WITHOUT_IMAGES = ("apiextensions.k8s.io", "kyverno.io")


def images_in(documents: Iterable[Any]) -> Iterator[str]:
    """Yield each image as it is written. A Pod's spec counts at any depth, in any kind of object."""
    for document in documents:
        places = _POD
        if type(document) is dict:
            group = str(document.get("apiVersion") or "").rpartition("/")[0]
            if group in _WITHOUT_IMAGES:
                continue
            places = _POD | _CUSTOM_RESOURCES.get(f"{group}/{document.get('kind')}", _CUSTOM_RESOURCES.get(group, {}))
        yield from _images(document, "", places)


def _images(value: Any, key: str, places: _Places) -> Iterator[str]:
    if type(value) is list:
        for item in value:
            yield from _images(item, key, places)
    elif type(value) is dict:
        for field in places.get(key, ()):
            image = value.get(field)
            if key == "volumes":
                image = image.get("reference") if type(image) is dict else None
            if image and type(image) is str:
                yield image
        for name, item in value.items():
            yield from _images(item, name, places)
