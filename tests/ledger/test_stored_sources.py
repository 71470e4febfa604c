"""A source keeps its later fields in the ledger, and they leave the stored digests as they were."""

from msgspec.structs import replace

from gateway.ledger.redaction import Redactor
from gateway.ledger.stored import StoredSource, number_digest, pack, unpack
from gateway.ledger.transitions import deploy_state
from gateway.model.sources import Source
from gateway.values.masking import Masker

PLAIN = Source("https://git.example/a.git", path="a", target_revision="1.*")


def stored(source):
    return pack(Redactor(Masker()).source(source).stored)


def test_a_deploys_state_has_the_digest_that_format_0001_gave_it():
    as_written = ["https://git.example/a", "a", *[None] * 8, []]
    source = unpack(stored(PLAIN), StoredSource)
    assert deploy_state(["abc"], [source], 0, 1) == number_digest([["abc"], [as_written], 0])


def test_the_later_fields_come_back():
    source = replace(PLAIN, tag_prefix="shop/", unknown_fields=("future",))
    assert unpack(stored(source), StoredSource).restore() == source
