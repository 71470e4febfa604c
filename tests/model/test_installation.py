import json

import pytest

from gateway.model.installation import Cluster, RepoSecret
from gateway.model.installation_decoding import decode_secret


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"a.example/secret-type": "cluster", "argocd.argoproj.io/secret-type": "repository"}, RepoSecret),
        ({"a.example/secret-type": "tls", "apps.hanzo.ai/secret-type": "cluster"}, Cluster),
        ({"a.example/secret-type": "repository", "argocd.argoproj.io/secret-type": "repository-write"}, type(None)),
        ({"a.example/secret-type": "tls", "fork.example/secret-type": "repository"}, RepoSecret),
        ({"a.example/secret-type": "cluster", "fork.example/secret-type": "repository"}, type(None)),
    ],
)
def test_another_tools_secret_type_label_is_not_taken_for_argo_cds(labels, expected):
    assert type(decode_secret(json.dumps({"metadata": {"name": "s", "labels": labels}}), "lab")) is expected
