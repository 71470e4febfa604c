"""The queries on the manual's pages, and their answers as rows."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def queries_in(page):
    return re.findall(r"```graphql\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


RECIPES = dict(enumerate(queries_in("recipes.md"), 1))


def rows(items, *fields):
    return [tuple(item[field] for field in fields) for item in items]
