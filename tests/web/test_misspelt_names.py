"""GraphiQL in headless Chromium shows the nearest name beside a null or an empty list."""

import pytest
from playwright.sync_api import expect

from tests.lab.browser import GraphiQL, chromium
from tests.lab.node import bundle_pages
from tests.running import serving

pytestmark = pytest.mark.slow

MISTAKES = [
    ('{ gitOpsApp(name: "shop-chekout") { name } }', "shop-chekout", "shop-checkout"),
    ('{ gitOpsService(name: "shop-checkuot") { name } }', "shop-checkuot", "shop-checkout"),
    ('{ gitOpsApps(where: {project: ["platfrom"]}) { nodes { name } } }', "platfrom", "platform"),
    ('{ gitOpsApps(where: {environment: ["stagign"]}) { nodes { name } } }', "stagign", "staging"),
]


def test_a_misspelt_app_service_project_or_environment_gets_a_hint():
    bundle_pages()
    with serving(demo=True) as demo, chromium() as browser, GraphiQL(browser, f"{demo.url}/graphql") as ide:
        notices = ide.page.get_by_label("Errors and warnings")
        for query, wrong, right in MISTAKES:
            ide.write(query)
            ide.run()
            (value,) = ide.reply(wrong)["data"].values()
            assert value in (None, {"nodes": []})
            expect(notices).to_contain_text(f'"{wrong}". Did you mean "{right}"?', timeout=60_000)
