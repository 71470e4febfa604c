"""Text in Markdown stays text. A CommonMark parser with GitHub's extensions is the judge."""

import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.cli.terminal import markdown
from gateway.cli.terminal.output import printable

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_[]()<>|~#!&$@:\\\n\r\t -+=/.1a", "```", "<b>", "<!--", "&#64;", "www.", "http://", "GH-", "1. ", "---"]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)
IN_A_LIST = ["bullet_list_open", "list_item_open", "paragraph_open", "inline"]


def inline_of(line):
    """The parts of a list's first item, which must leave the next item as it is."""
    tokens = PARSER.parse(f"- {line}\n- next\n")
    assert [token.type for token in tokens[:4]] == IN_A_LIST
    assert [token.content for token in tokens[4:] if token.type == "inline"] == ["next"]
    return tokens[3].children


@given(HOSTILE.filter(lambda value: printable(value).strip()))
def test_prose_reads_as_it_was_written_and_refers_to_nothing(value):
    (shown,) = inline_of(markdown.text(value))
    assert (shown.type, shown.content.replace("\u200b", "")) == ("text", printable(value).strip())
    assert not re.search(r"[@#!]\w|://|www\.\w|GH-\d", shown.content)


@given(HOSTILE.filter(lambda value: printable(value).strip()))
def test_a_code_span_holds_all_of_its_text(value):
    assert [(each.type, each.content) for each in inline_of(markdown.code(value))] == [
        ("code_inline", printable(value))
    ]


@given(HOSTILE)
def test_a_code_block_cannot_be_closed_from_within(value):
    tokens = PARSER.parse("\n".join([*markdown.code_block(value, "diff"), "after"]))
    assert [token.type for token in tokens] == ["fence", "paragraph_open", "inline", "paragraph_close"]


@given(HOSTILE)
def test_an_address_cannot_leave_its_link(value):
    parts = inline_of(markdown.link("label", f"https://git.example.test/{value}"))
    assert [each.type for each in parts] == ["link_open", "text", "link_close"]
    assert markdown.link("label", f"javascript:{value}") == "label"
