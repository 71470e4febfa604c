"""Reads the `version` of GitOpsVersionFilter, and compares tags and chart versions with it."""

import re

from gateway.errors import BadUserInput
from gateway.formats.semver import is_date_or_build_number, is_range, tag_in_range

_TAG_OR_DIGEST = re.compile(r"\w[\w.+-]{0,127}|sha\d+:[0-9a-f]{64,128}", re.ASCII)


class WantedVersion:
    def __init__(self, text: str, argument: str) -> None:
        self.text = text.strip()
        self.is_digest = ":" in self.text
        self._is_range = is_range(self.text)
        if not self._is_range and not _TAG_OR_DIGEST.fullmatch(self.text):
            expected = "a version, a tag, a whole digest, or a range such as `<2.17`"
            raise BadUserInput(f"{argument}: {text[:100]!r} is not {expected}")

    def admits(self, version: str | None) -> bool | None:
        """Return None if the version is not known, or does not settle whether it is in the range."""
        if version is None:
            return None
        if version == self.text:
            return True
        return tag_in_range(self.text, version) if self._is_range else False

    def admits_tag(self, tag: str | None) -> bool | None:
        """Do as `admits` for an image's tag, which unlike a chart's version may be a date or a build number."""
        if tag and self._is_range and is_date_or_build_number(tag, self.text):
            return None
        return self.admits(tag)
