"""The branch `proposal`, for `preview`. It adds a service, retires one, and edits an immutable field."""

from collections.abc import Iterator

from gateway.demo import rendered, services
from gateway.demo.history import Commit

_BRANCH = "proposal"


def commits() -> Iterator[Commit]:
    like = services.values_history("shop-storefront")[0]
    image = {"repository": "registry.example.test/shop/reviews", "tag": "1.0.0"}
    files = {
        "teams/shop/reviews.yaml": like | {"service": "reviews", "image": image},
        "teams/search/suggest.yaml": None,
        **rendered.relabelled_page(),
    }
    yield Commit(1, "Shop Team", "Add reviews, retire suggestions and relabel the maintenance page", files, _BRANCH)
