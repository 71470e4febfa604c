"""The `preview` command: what merging a revision would do to every app."""

from collections.abc import Iterator

from gateway.cli.terminal.client import Client, read
from gateway.cli.terminal.output import Cell, Text, indented, join, print_lines, print_reply
from gateway.cli.terminal.preview_comment import comment
from gateway.cli.terminal.preview_pages import ask_preview
from gateway.cli.terminal.preview_report import Preview, Report, make_report
from gateway.cli.terminal.proposals import Proposal

_SECTION_COLORS = {"Risks": "red", "Deletions": "red", "Not known": "yellow"}
_DIFF_COLORS = {"-": "red", "+": "green", "@": "cyan"}


def print_preview(client: Client, proposal: Proposal, output: str, max_characters: int) -> bool:
    """Print the preview, and return whether it has a risk."""
    joined = ask_preview(client, proposal)
    if joined is None:
        return False
    preview = read(joined.preview, Preview)
    # A comment is read without standard error, so it repeats the warnings.
    report = make_report(preview, joined.app_errors, client.warnings if output == "markdown" else ())
    if output == "json":
        print_reply(joined.preview, indent=True)
        for remark in report.unknowns:
            client.add_warning(f"{', '.join(remark.apps)}: {remark.text}" if remark.apps else remark.text)
    elif output == "markdown":
        print_lines(comment(report, preview.commit, preview.base_commit, max_characters))
    else:
        base = f"{proposal.base or 'the default branch'} at {preview.base_commit[:7]}"
        print_lines([Text(f"Merging {proposal.label} into {base}", bold=True), *_lines(report)])
    return bool(report.risks)


def _lines(report: Report) -> Iterator[Cell]:
    yield report.summary
    for title, remarks in report.sections.items():
        if remarks:
            yield from ("", Text(title, _SECTION_COLORS[title], bold=True))
            yield from indented(join([Text(", ".join(apps), bold=True), text], ": ") for apps, text in remarks)
    for group in report.groups:
        notes = list(group.notes)
        if len(group.apps) > 1 and group.diff:
            notes.append("the same lines change in each, and this is the first")
        yield ""
        yield join([Text(f"{group.verb.capitalize()}: {', '.join(group.apps)}", bold=True), f"({'; '.join(notes)})"])
        yield from indented(Text(line, _DIFF_COLORS.get(line[:1]), bold=line.startswith("#")) for line in group.diff)
