"""A preview's comment fits its limit and says what it left out, whatever the repository's text."""

import re
from random import Random

import pytest
from markdown_it import MarkdownIt

from gateway.cli.terminal.client import read
from gateway.cli.terminal.preview_comment import comment
from gateway.cli.terminal.preview_report import Preview, make_report

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"`*_[]()<>|~#!&$@:\\\n\r\t -+=/.1aé",
    "````",
    "\n```\n",
    "</details>",
    "<!--",
    "@all",
    "#1",
    "\n/close",
    "\x1b",
]
OWN_HTML = re.compile(r"<details><summary>[\w ,;]+</summary>\n|</details>\n?")


def change(name="web", diff="@@ -1 +1 @@\n-a\n+b\n", difference="MODIFIED"):
    absent = dict.fromkeys(("namespace", "previousName", "hookType", "keptBecause"))
    return absent | {
        "kind": "Pod",
        "name": name,
        "difference": difference,
        "fields": [],
        "diff": f"--- a\n+++ b\n{diff}",
    }


def app(name, objects=(), *, difference="MODIFIED", risks=(), spec=(), reason=None):
    return {
        "plane": "prod",
        "namespace": "argocd",
        "name": name,
        "difference": difference,
        "automated": True,
        "spec": list(spec),
        "risks": None if risks is None else [{"kind": "DELETES", "message": message} for message in risks],
        "changes": {"reason": reason, "values": None, "objects": list(objects)},
    }


def written(apps, limit=65_000, reason=None, warnings=()):
    preview = read({"baseCommit": "b" * 40, "commit": "c" * 40, "reason": reason, "apps": {"nodes": apps}}, Preview)
    lines = comment(make_report(preview, {}, warnings), preview.commit, preview.base_commit, limit)
    return "".join(f"{line}\n" for line in lines)


def hostile_preview(random):
    def text(most=8):
        return "x" + "".join(random.choices(PIECES, k=random.randint(1, most)))

    def some(make, most):
        return [make() for _ in range(random.randint(0, most))]

    def an_object():
        diff = "".join(some(lambda: f"{random.choice('+- ')}{text()}\n", random.choice([3, 200])))
        return change(text(), diff, random.choice(["ADDED", "MODIFIED", "REMOVED"]))

    def an_app():
        return app(
            text(),
            some(an_object, 2),
            difference=random.choice(["ADDED", "MODIFIED", "REMOVED"]),
            risks=random.choice([None, [], [text(400)]]),
            spec=some(lambda: {"path": text(), "before": text(), "after": text()}, 1),
            reason=random.choice([None, text()]),
        )

    return some(an_app, 8), random.choice([None, text()]), some(text, 1)


@pytest.mark.parametrize("seed", range(40))
def test_it_fits_and_no_text_leaves_its_place_or_mentions_anyone(seed):
    random = Random(seed)
    apps, reason, warnings = hostile_preview(random)
    whole = written(apps, 10**9, reason, warnings)
    assert "Left out" not in whole
    for limit in (400, *(random.randint(400, max(400, len(whole) + 9)) for _ in range(4))):
        text = written(apps, limit, reason, warnings)
        assert len(text) <= limit
        assert text == whole or text.splitlines()[-1].startswith("Left out to fit: ")
        tokens = PARSER.parse(text)
        html = [token.content for token in tokens if token.type == "html_block"]
        assert all(map(OWN_HTML.fullmatch, html))
        assert len(html) == 2 * sum(token.type == "fence" and token.info == "diff" for token in tokens)
        assert {token.type.partition("_")[0] for token in tokens} <= {
            *("heading", "paragraph", "inline", "bullet", "list", "html", "fence")
        }
        for part in (part for token in tokens for part in token.children or ()):
            assert part.type == "code_inline" or (part.type == "text" and not re.search(r"[@#!]\w", part.content))


def test_risks_and_deletions_come_first_and_apps_with_the_same_diff_share_a_block():
    alike = [app(f"web-{number}", [change(f"web-{number}")]) for number in range(3)]
    other = app("other", [change(diff="@@ -1 +1 @@\n-a\n+c\n")])
    risky = app("risky", [change(difference="REMOVED")], risks=["it would be deleted"])
    headings = re.findall("^#.*", written([*alike, other, risky, app("old", difference="REMOVED")]), re.MULTILINE)
    assert [line for line in headings if line.startswith("###")] == [
        *("### Risks", "### Deletions", "#### Removed: `old`", "#### Changed: `risky`"),
        *("#### Changed: `web-0`, `web-1`, `web-2`", "#### Changed: `other`"),
    ]


def test_a_long_diff_is_cut_and_leaves_room_for_the_short_ones():
    long = app("long", [change(diff="".join(f"+line {number}\n" for number in range(5_000)))])
    text = written([long, app("short", [change()])], 3_000)
    shown = text.count("+line ")
    assert shown > 200
    assert "-a\n+b\n" in text
    assert text.endswith(f"Left out to fit: {5_000 - shown:,} lines. `-o text` prints everything.\n")


def test_what_is_unknown_is_in_the_summary_however_short_the_comment():
    text = written([app("plugin", risks=None, reason="a plugin " * 99)], 400, reason="a set " * 99)
    assert "No risk found. 1 app could not be judged. The list may lack apps." in text
