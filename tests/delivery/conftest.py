from tests.ledger.conftest import url
from tests.visibility.conftest import issuer

__all__ = ["issuer", "url"]
