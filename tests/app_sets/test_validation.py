"""Which destinations the controller refuses."""

import pytest

from gateway.app_sets.validation import Validator
from gateway.model.installation import Installation
from tests.lab.fleet import IN_CLUSTER


@pytest.mark.parametrize("destination", [{"server": IN_CLUSTER}, {"name": "in-cluster"}])
@pytest.mark.parametrize(("enabled", "is_refused"), [("true", False), ("false", True)])
def test_argocd_cm_can_switch_its_own_cluster_off(destination, enabled, is_refused):
    validator = Validator(Installation("lab", settings={"cluster.inClusterEnabled": enabled}))
    assert bool(validator.destination_fault({"spec": {"destination": destination}})) == is_refused
