"""The manual's pages, the queries on them, and their answers as rows."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGES = sorted(DOCS.rglob("*.md"))


def blocks_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


# Each operation in the manual has a name, by which a test finds it on whatever page it stands.
EXAMPLES = {
    named[1]: block
    for page in PAGES
    for block in blocks_in(page, "graphql")
    if (named := re.match(r"(?:query|mutation) (\w+)", block))
}


def rows(items, *fields):
    return [tuple(item[field] for field in fields) for item in items]
