"""Any two renders of one template must give the same text once their random parts are replaced."""

import base64
import random
import string
import uuid

import pytest

from gateway.render.helm.generated import without_generated
from gateway.render.helm.templates import needs_of, with_later_clock


def certificate(chance):
    body = base64.encodebytes(b"the same subject" * 6 + chance.randbytes(300)).decode()
    return f"-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n"


MAKERS = {
    "word": lambda chance: "".join(chance.choices(string.ascii_letters + string.digits, k=16)),
    "base64": lambda chance: base64.b64encode(chance.randbytes(25)).decode(),
    "uuid": lambda chance: str(uuid.UUID(int=chance.getrandbits(128), version=4)),
    "bcrypt": lambda chance: "$2a$10$" + "".join(chance.choices(string.ascii_letters + "./", k=53)),
    "ascii": lambda chance: "".join(chance.choices(string.ascii_letters + string.punctuation, k=30)),
    "certificate": certificate,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_only_a_real_change_makes_two_results_differ(make):
    chance = random.Random(7)

    def merged(host):
        renders = [{"text": f"host: {host}\nkey: {make(chance)} for {host}\n"} for _ in range(2)]
        return without_generated(*renders)["text"]

    (text,) = {merged("one") for _ in range(30)}
    assert text.replace("one", "two") == merged("two")
    assert text.count("one") == 2


@pytest.mark.parametrize(
    ("text", "varies"),
    [
        ("{{ randAlphaNum 5 }}", True),
        ("{{- now | date `2006` -}}", True),
        ("{{ .Values.now }} {{ $now }} now {{ .Values.random }}", False),
        ("{{" * 200_000, False),
    ],
    ids=range(4),
)
def test_only_a_function_that_is_called_can_vary(text, varies):
    assert needs_of([text.encode()]).varies is varies
    assert (with_later_clock(text.encode()) != text.encode()) is (varies and "now" in text)


@pytest.mark.parametrize(
    ("text", "uses_cluster"),
    [
        ("{{ toYaml $ }}", True),
        ("{{ $ | toJson }}", True),
        ("{{ toYaml $.Values }}", False),
        ("{{ toYaml $a }}", False),
    ],
)
def test_printing_the_whole_context_prints_the_clusters_version(text, uses_cluster):
    assert needs_of([text.encode()]).kube_version is uses_cluster
