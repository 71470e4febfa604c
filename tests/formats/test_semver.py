import pytest

from gateway.formats.semver import highest_tag, in_range


@pytest.mark.parametrize(
    ("constraint", "tag"),
    {
        "*": "v2.0.0",
        "1.*": "1.10.0",
        "~1.2": "v1.2.9",
        "^0.1": "0.1.5",
        ">=1.0, <1.10": "v1.2.9",
        "<=1.2": "v1.2.9",
        "0.1 - 1.2.0": "v1.2.0",
        "^3 || ^0.2": "0.2.0",
        ">=2.0.0-0": "2.1.0-rc.10",
        "1.2": None,
        "main": None,
    }.items(),
)
def test_version_ranges(constraint, tag):
    tags = ["0.1.5", "0.2.0", "v1.2.0", "v1.2.9", "1.10.0", "v2.0.0", "2.1.0-rc.9", "2.1.0-rc.10", "latest"]
    assert highest_tag(constraint, tags) == tag


@pytest.mark.parametrize("constraint", ["1.2.3", "1.x.x", "^1.x", "~1.2.x", ">=1.x", "1.0 - 1.2"])
def test_ranges_as_charts_write_them(constraint):
    assert in_range(constraint, "1.2.3")
    assert not in_range(constraint, "0.9.0")


@pytest.mark.parametrize(("constraint", "version"), [("", "1.0.0"), ("main", "1.0.0"), ("1.x", "latest")])
def test_what_is_no_range_or_no_version_is_refused(constraint, version):
    with pytest.raises(ValueError, match="not a version range"):
        in_range(constraint, version)
