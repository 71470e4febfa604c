"""Asks real Argo CD for the values that it renders an app with."""

import http.client
import json

from tests.lab.processes import LOOPBACK


def rendered_by(argocd, name):
    """The values, or Argo CD's message. None until its server has seen the app and the project."""
    link = http.client.HTTPConnection(LOOPBACK, argocd.port, timeout=120)
    try:
        link.request("GET", f"/api/v1/applications/{name}/manifests")
        reply = link.getresponse()
        body = json.load(reply)
    finally:
        link.close()
    if reply.status == 200:
        return [json.loads(json.loads(body["manifests"][0])["data"]["values"])]
    return None if reply.status in (400, 403, 404) else [body["message"]]


def values_in(manifests):
    """The values that the gateway's own run of Helm put into the chart's ConfigMap."""
    return json.loads(manifests.unmasked[0]["data"]["values"])
