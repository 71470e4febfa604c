"""Some builds of kubectl log kustomize's error instead of printing it."""

import pytest

from gateway.errors import InvalidSourceData
from gateway.render.kustomize.program import _failure
from gateway.render.programs import Finished

PREFIX = 'E0102 10:58:19.217307    7466 run.go:72] "command failed" err='


@pytest.mark.parametrize(
    ("logged", "cause"),
    [
        (r'"invalid Kustomization: json: unknown field \"x\""', 'invalid Kustomization: json: unknown field "x"'),
        ('"loading KV pairs: literal sources [hunter2]: invalid"', "loading KV pairs: literal sources …"),
        ('"invalid Kustomization: yaml: line 1: no key"', "invalid Kustomization: yaml: line 1: no key"),
        (r'"bad patch \"password: hunter2\\n\""', "bad patch …"),
        ("<\n\tyaml: unmarshal errors:\n\t  line 1: hunter2\n >", "yaml: unmarshal errors:…"),
    ],
)
def test_the_cause_is_given_without_the_content_that_it_quotes(logged, cause):
    error = _failure(Finished(status=1, output=b"", message=f"{PREFIX}{logged}\n"))
    assert (type(error), str(error)) == (InvalidSourceData, f"kustomize failed: {cause}")
