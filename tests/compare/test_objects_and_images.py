"""Two lists of objects, or of images, are compared by what they mean."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.compare.images import ImageChange, image_changes
from gateway.compare.objects import ObjectChange, object_changes
from gateway.formats.images import parse_image
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange
from gateway.values.masking import Masker


def thing(kind, name, api="v1", key="name", **body):
    return {"apiVersion": api, "kind": kind, "metadata": {key: name}, **body}


def compare(before, after):
    return object_changes(before, after, Masker().mask(before), Masker().mask(after))


def test_objects_are_matched_whatever_their_order_and_api_version():
    before = [thing("Service", "old"), thing("HPA", "web", "autoscaling/v1"), thing("Service", "same")]
    after = [thing("Service", "same"), thing("HPA", "web", "autoscaling/v2"), thing("Service", "new")]
    version = ValueChange("apiVersion", "autoscaling/v1", "autoscaling/v2")
    assert compare(before, after) == [
        ObjectChange(None, "Service", None, "new", Difference.ADDED),
        ObjectChange(None, "Service", None, "old", Difference.REMOVED),
        ObjectChange("autoscaling", "HPA", None, "web", Difference.MODIFIED, [version]),
    ]


def test_a_changed_secret_is_listed_and_masked():
    (change,) = compare([thing("Secret", "s", data={"a": "b25l"})], [thing("Secret", "s", data={"a": "dHdv"})])
    assert change.fields == [ValueChange("data.a", "***", "***")]


def test_hooks_that_share_a_generated_name_stay_apart():
    first, second = (thing("Job", "migrate-", key="generateName", spec=step) for step in (1, 2))
    assert [change.difference for change in compare([second], [second, first])] == [Difference.ADDED]


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("index.docker.io/nginx:1.1", "docker.io/library/nginx:1.1"),
        ("team/web:1", "docker.io/team/web:1"),
        ("localhost/web", "localhost/web:latest"),
        ("registry:5000/web", "registry:5000/web:latest"),
        ("Registry.example:5000/a/b:1@sha256:ab", "registry.example:5000/a/b:1@sha256:ab"),
        ("web@sha256:ab", "docker.io/library/web@sha256:ab"),
    ],
)
def test_a_reference_gets_the_runtimes_defaults(text, canonical):
    assert parse_image(text).canonical == canonical


@given(st.from_regex(r"([a-z.]{1,4}(:[0-9]{2})?/)?[a-z]{1,3}(/[a-z])?(:[0-9v.]{1,3})?(@sha256:ab)?", fullmatch=True))
def test_the_canonical_form_is_the_same_image(text):
    canonical = parse_image(text).canonical
    assert parse_image(canonical).canonical == canonical
    assert image_changes([text], [canonical]) == []


def test_images_are_paired_by_repository():
    assert image_changes(["web:1", "web:0", "gone:1"], ["docker.io/library/web:2", "web:0", "new:1"]) == [
        ImageChange("docker.io/library/web", "web:1", "docker.io/library/web:2"),
        ImageChange("gone", "gone:1", None),
        ImageChange("new", None, "new:1"),
    ]
