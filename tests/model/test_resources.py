"""An app's packed resources read back as Argo CD listed them."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from gateway.model.application_wire import RawHealth, RawResource
from gateway.model.resources import read_resources

KINDS = ["Pod", "Service", "Application"]
RESOURCES = st.lists(
    st.builds(
        RawResource,
        group=st.sampled_from([None, "", "apps"]),
        kind=st.sampled_from(KINDS),
        namespace=st.none() | st.text(max_size=4),
        name=st.text(max_size=40),
        status=st.sampled_from([None, "", "Synced", "OutOfSync"]),
        health=st.none() | st.builds(RawHealth, status=st.just("Degraded"), message=st.sampled_from([None, "down"])),
    ),
    max_size=20,
)


@given(RESOURCES)
def test_resources_are_unpacked_in_order_with_null_for_what_is_empty(listed):
    expected = [
        (raw.group or None, raw.kind, raw.namespace or None, raw.name, raw.status or None)
        + ((raw.health.status, raw.health.message) if raw.health else (None, None))
        for raw in listed
    ]
    assert [astuple(resource)[:7] for resource in read_resources(listed).unpack()] == expected


@given(RESOURCES)
def test_the_quick_tests_never_rule_out_a_resource_that_is_there(listed):
    table = read_resources(listed)
    assert all(table.may_name(raw.name) and table.may_name(raw.namespace or "") for raw in listed)
    for kind in KINDS:
        assert [each.name for each in table.of_kind(kind)] == [raw.name for raw in listed if raw.kind == kind]
