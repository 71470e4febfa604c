"""Three months of ordinary releases for a service, a few of which went wrong. Ages are in minutes before now."""

import random
from functools import cache
from typing import NamedTuple

from gateway.demo.history import DAY, HOUR

BEGINNING = 91 * DAY
# How often a release goes wrong in each way. In a quiet revert, the app never turns Degraded.
_TROUBLE_WEIGHTS = {None: 20, "hotfix": 1, "revert": 1, "quiet revert": 1, "failed sync": 2}


class Release(NamedTuple):
    age: int  # of its commit
    tag: str
    wait: int = 1  # the minutes from its commit to its deploy
    reverts: str | None = None  # the tag that it takes back


class Happening(NamedTuple):
    """Something that leaves no entry in Argo CD's history. With only its age set, the app is deleted."""

    age: int
    health: str | None = None
    failure: str | None = None  # the message of a sync that failed
    sync: str | None = None
    stops_auto_sync: bool = False


class Routine(NamedTuple):
    releases: list[Release]
    happenings: list[Happening]


def _earlier_series(tag: str) -> str:
    major, minor, _ = map(int, tag.split("."))
    return f"{major}.{minor - 1}" if minor else f"{major - 1}.9"


@cache
def routine(name: str, last_tag: str, last_age: int) -> Routine:
    """Return the releases that lead up to `last_tag` at `last_age`. They are the same at every start."""
    chance, series = random.Random(name), _earlier_series(last_tag)
    releases, happenings = [Release(BEGINNING - 1, f"{series}.0")], []
    age = BEGINNING - chance.randrange(DAY, 5 * DAY)
    number = 0
    while age > last_age + DAY:
        number += 1
        previous = releases[-1]
        new = Release(age, f"{series}.{number}", chance.choice((2, 3, 6, 15, 40, 3 * HOUR)))
        releases.append(new)
        deployed = age - new.wait
        repaired = deployed - chance.randrange(20, 2 * HOUR)
        trouble = chance.choices(list(_TROUBLE_WEIGHTS), list(_TROUBLE_WEIGHTS.values()))[0]
        if trouble == "failed sync":
            happenings.append(Happening(age - 1, failure="one or more objects failed to apply: webhook timed out"))
        if trouble in ("hotfix", "revert"):
            happenings += [Happening(deployed - 1, "Progressing"), Happening(deployed - 10, "Degraded")]
            happenings += [Happening(repaired - 2, "Progressing"), Happening(repaired - 5, "Healthy")]
        if trouble == "hotfix":
            number += 1
            releases.append(Release(repaired, f"{series}.{number}"))
        elif trouble in ("revert", "quiet revert"):
            releases.append(Release(repaired, previous.tag, reverts=new.tag))
        age -= chance.randrange(DAY, 5 * DAY)
    return Routine([*releases, Release(last_age, last_tag)], happenings)
