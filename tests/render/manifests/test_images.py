"""Images are found where a workload or a known custom resource names them, and nowhere else."""

import pytest
import yaml

from gateway.render.manifests.objects import manifests_of
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker


def images_of(api, kind, body):
    document = {"apiVersion": api, "kind": kind, "metadata": {"name": "x"}, **yaml.safe_load(body)}
    return " ".join(manifests_of([document], Masker(), Budget()).images)


@pytest.mark.parametrize(
    ("api", "kind", "body", "expected"),
    [
        ("v1", "Pod", "spec: {containers: [{image: a}], initContainers: [{image: b}, {image: ''}]}", "a b"),
        ("v1", "Pod", "spec: {volumes: [{image: {reference: a}}, {rbd: {image: disk}}, {image: disk}]}", "a"),
        ("example.test/v1", "Any", "spec: {pools: [{template: {spec: {containers: [{image: a}]}}}]}", "a"),
        (
            "argoproj.io/v1alpha1",
            "CronWorkflow",
            "spec: {workflowSpec: {templates: [{container: {image: a}, sidecars: [{image: b}]}, {script: {image: c}},"
            " {containerSet: {containers: [{image: d}]}}]}}",
            "a b c d",
        ),
        ("argoproj.io/v1alpha1", "Workflow", "spec: {templates: [{script: {image: 'a:{{tag}}'}}]}", "a:{{tag}}"),
        (
            "monitoring.coreos.com/v1",
            "Prometheus",
            "spec: {image: a, thanos: {image: b}, containers: [{image: c}], externalLabels: {image: label}}",
            "a b c",
        ),
        (
            "tekton.dev/v1",
            "Pipeline",
            "spec: {tasks: [{taskSpec: {steps: [{image: a}], stepTemplate: {image: b}, sidecars: [{image: c}]}}]}",
            "a b c",
        ),
        ("tekton.dev/v1beta1", "StepAction", "spec: {image: a}", "a"),
        ("postgresql.cnpg.io/v1", "Cluster", "spec: {imageName: a}", "a"),
        ("kafka.strimzi.io/v1beta2", "Kafka", "spec: {kafka: {image: a, config: {image: setting}}}", "a"),
    ],
)
def test_images_are_found(api, kind, body, expected):
    assert images_of(api, kind, body) == expected


@pytest.mark.parametrize(
    ("api", "kind", "body"),
    [
        ("v1", "ConfigMap", "data: {image: a, containers: 'image: a'}"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "spec: {default: {containers: [{image: a}]}}"),
        ("kyverno.io/v1", "ClusterPolicy", "spec: {pattern: {spec: {containers: [{image: '!*:latest'}]}}}"),
        ("image.toolkit.fluxcd.io/v1", "ImageRepository", "spec: {image: a}"),
        ("argoproj.io/v1alpha1", "Application", "spec: {source: {helm: {valuesObject: {container: {image: a}}}}}"),
        ("monitoring.coreos.com/v1", "Prometheus", "spec: {image: {name: a}, thanos: [1, null]}"),
        (["v1"], {"a": 1}, "spec: {image: a}"),
    ],
)
def test_other_keys_called_image_are_not(api, kind, body):
    assert images_of(api, kind, body) == ""
