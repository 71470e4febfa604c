"""Finds the settings that are in use, and that the table of `argocd_settings` has as unknown or not supported."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from gateway.model.argocd_settings import SOURCE_FIELDS, Answer, Place, Rule, Support, rule_for

_MAX_KEY_LENGTH = 100  # in a message
_MAX_REASONS = 10
_FIELDS_WITH_FIELDS = frozenset(field.rpartition(".")[0] for field in SOURCE_FIELDS)
_FOLLOWED_FIELDS = frozenset(key for key in SOURCE_FIELDS if rule_for(Place.SOURCE, key).support is Support.FOLLOWED)


class Unsupported(NamedTuple):
    """One setting. It has no value, since that may be a credential."""

    rule: Rule
    key: str

    @classmethod
    def of(cls, rule: Rule) -> "Unsupported":
        return cls(rule, " or ".join(rule.keys.split()))

    @property
    def reason(self) -> str:
        name = self.rule.place.value.format(self.key[:_MAX_KEY_LENGTH])
        if self.rule.place is Place.BUILD_OPTION:
            return f"{name} is not applied"
        verdict = "is not known to the gateway" if self.rule.support is Support.UNKNOWN else "is not supported"
        return f"{name} {verdict}: {self.rule.why}" if self.rule.why else f"{name} {verdict}"


def reasons_for(answer: Answer, found: Iterable[Unsupported], tool: str | None = None) -> list[str]:
    """Name the settings that put an answer in doubt. Without a `tool`, those of every tool count."""
    affecting = (each for each in found if answer & each.rule.affects)
    reasons = (each.reason for each in affecting if tool is None or each.rule.tool in (None, tool))
    return list(dict.fromkeys(reasons))[:_MAX_REASONS]


def unsupported_among(place: Place, settings: Mapping[str, Any]) -> tuple[Unsupported, ...]:
    """Check the keys of a Secret or a ConfigMap."""
    checked = (_check(place, key, settings[key]) for key in sorted(settings))
    return tuple(filter(None, checked))


def unsupported_fields(path: str, value: Any) -> Iterator[Unsupported]:
    """Check the fields below one of a source's own, such as `helm`. What users name themselves is not entered."""
    for item in value if type(value) is list else (value,):
        for name, inner in item.items() if type(item) is dict else ():
            field = f"{path}.{name}"
            if field in _FIELDS_WITH_FIELDS:
                yield from unsupported_fields(field, inner)
            elif field not in _FOLLOWED_FIELDS and (found := _check(Place.SOURCE, field, inner)):
                yield found


def _check(place: Place, key: str, value: Any) -> Unsupported | None:
    """Return the setting if it counts. An empty value does not, since Go takes it as unset."""
    rule = rule_for(place, key)
    if rule.support in (Support.FOLLOWED, Support.NO_EFFECT) or rule.is_conditional:
        return None
    return Unsupported(rule, key) if value and value not in rule.harmless else None
