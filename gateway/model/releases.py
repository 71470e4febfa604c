"""The behaviours that differ between releases of Argo CD, with the release that brought each."""

import re
from functools import lru_cache
from typing import TypeAlias

Release: TypeAlias = tuple[int, int]  # major and minor

ASSUMED_RELEASE: Release = (3, 4)

EMPTY_LIST_FILE_GIVES_NO_ROW: Release = (3, 2)  # Before, a git generator read `[]` as one empty object.
EMPTY_FLAT_LIST_IS_NULL: Release = (3, 2)  # Before, `clusters` was an empty list.
SELECTORS_ENTER_STRING_MAPS: Release = (3, 4)  # Before, a generator's selector saw `metadata.labels` as one text.
MATRIX_LEAVES_VALUES_AS_WRITTEN: Release = (3, 4)  # Before, the first generator's row rendered the second's `values`.
VALUE_FILE_GLOBS: Release = (3, 4)
REPEATED_VALUE_FILES_ARE_SKIPPED: Release = (3, 4)
APP_PRUNE_OPTION: Release = (3, 4)  # Before, only an object's own annotation could say Prune=false or Prune=confirm.
CLUSTERS_SKIP_RECONCILE: Release = (3, 4)  # Before, only an Application's own annotation counted.
HELM_4: Release = (3, 5)
TAG_PREFIX: Release = (3, 5)

# For each release that began by ignoring manifest-generate-paths on a directory source, the patch that ended that.
_GENERATE_PATHS_RESTORED = {(3, 3): 13, (3, 4): 2}

_KUBE_PATCH_PASSED = (3, 3, 3)  # Before, Helm was told only the cluster's major and minor version.

# All that the Application CRD's schema tells of the version. Each stands where a version would.
BEFORE_3_5 = "before 3.5"
SINCE_3_5 = "3.5 or later"

_VERSION = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?")
_OLDEST_MAJOR = 2  # A lower number is the version of something else, such as a chart that wraps Argo CD's.


@lru_cache(maxsize=64)
def names_a_release(version: str | None) -> bool:
    """Tell whether a version says enough to choose between Helm 3 and Helm 4."""
    if version in (BEFORE_3_5, SINCE_3_5):
        return True
    numbers = _VERSION.match(version or "")
    return numbers is not None and int(numbers[1]) >= _OLDEST_MAJOR


@lru_cache(maxsize=64)
def release_of(version: str | None) -> Release:
    """Return the release that a version such as `v3.1.9` belongs to, or the assumed one if it names none."""
    if version == SINCE_3_5:
        return 3, 5
    numbers = _VERSION.match(version or "")
    if numbers is None or not names_a_release(version):
        return ASSUMED_RELEASE
    return int(numbers[1]), int(numbers[2])


def is_exact(version: str | None) -> bool:
    """Tell whether a version settles every behaviour above. "Before 3.5" does not."""
    return version != BEFORE_3_5 and names_a_release(version)


def release_doubt(subject: str, behaviour: Release) -> str:
    major, minor = behaviour
    return (
        f"{subject} is read otherwise before Argo CD {major}.{minor}, and the release is not known: pass --argocd-url"
    )


def omits_kube_patch(version: str | None) -> bool:
    """Tell whether this version is known to give Helm a cluster's version as `1.34`, and not as `1.34.1`."""
    numbers = _VERSION.match(version or "")
    if numbers is None or numbers[3] is None:
        return release_of(version) < _KUBE_PATCH_PASSED[:2]
    return (*release_of(version), int(numbers[3])) < _KUBE_PATCH_PASSED


def directories_ignore_generate_paths(version: str | None) -> bool:
    """Tell whether this version syncs a plain directory at any new commit, whatever manifest-generate-paths says."""
    numbers = _VERSION.match(version or "")
    if numbers is None or numbers[3] is None:
        return False
    return int(numbers[3]) < _GENERATE_PATHS_RESTORED.get((int(numbers[1]), int(numbers[2])), 0)
