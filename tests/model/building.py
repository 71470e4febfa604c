"""Decoded Applications for the model's tests."""

import json

from gateway.model.application_decoding import decode_application
from tests.fleet.manifests import app


def decoded(status, **spec):
    return decode_application(json.dumps(app("web", status, **spec)).encode(), "plane")
