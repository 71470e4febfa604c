"""The verdicts that are kept for a .helmignore are those of its rules."""

import random

from gateway.render.helm.ignore import HelmIgnore


def test_a_kept_verdict_belongs_to_its_own_file():
    chance = random.Random(0)
    rules = ["*.bak", "docs/", "/templates/a.yaml", "!*.yaml", "a.*", "# note"]
    paths = ["a.yaml", "a.bak", "docs/a.yaml", "docs", "templates/a.yaml", "templates/b.yaml"]
    for _ in range(100):
        content = "\n".join(chance.sample(rules, 2)).encode()
        short, long = (HelmIgnore.parse(each, "chart") for each in (content, content + b"\n#" * 1_000))
        assert list(map(short.ignores, paths)) == list(map(long.ignores, paths))
