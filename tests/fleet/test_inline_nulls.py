"""Argo CD's status holds `valuesObject` without its nulls, though Helm was given them."""

from tests.fleet.manifests import CHART, app, fields_of, helm_source, repository, serving_manifests, synced


def test_a_null_in_the_spec_deletes_a_default_and_history_says_that_it_cannot_know(tmp_path):
    git = repository(tmp_path)
    head = git.commit("First", CHART | {"chart/values.yaml": "a: 1\nb: {c: 2, d: 3}"})
    written = helm_source() | {"helm": {"valuesObject": {"a": None, "b": {"c": None}, "e": 1}}}
    recorded = helm_source() | {"helm": {"valuesObject": {"b": {}, "e": 1}}}
    with serving_manifests(tmp_path, [app("web", synced(recorded, head, head, head), source=written)], git) as client:
        selection = "helmValues { values complete } history { helmValues { complete reason } changes { changed } }"
        found = fields_of(client, "web", selection)
    assert found["helmValues"] == {"values": {"b": {"d": 3}, "e": 1}, "complete": True}
    last = found["history"][0]
    assert (last["helmValues"]["complete"], last["changes"]) == (False, {"changed": None})
    assert "nulls of valuesObject" in last["helmValues"]["reason"]
