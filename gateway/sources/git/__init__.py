"""Reads git repositories with the `git` program.

Credentials are passed to git in its environment. Keys are passed as in-memory files on Linux, and as short-lived
private files on other systems. Each set of credentials has its own clone, so changing a password causes a new fetch.

Cache and polling
-----------------
The gateway fetches a repository, with its whole history, when it needs a commit that it does not have. If the fetch
fails or the commit is gone, it does not try again for 15 s. Content that is already cached keeps working meanwhile.

Limit on                      Default                 When it is exceeded
============================  ======================  ==============================================================
Disk, `--git-disk-bytes`      4 GB                    The least recently used clones are deleted, unless they are in
                                                        use. A repository that is larger than the cache is refused
Memory, `--git-memory-bytes`  64 MB                   The least recently used content is dropped
One file                      4 MB                    The field gets `INVALID_SOURCE_DATA`. So does a path or
                                                        symlink that leads out of the repository
A fetch,                      90 s without progress,  The process and its children are killed, and the field gets
  `--git-timeout-seconds`       and 6 hours in all      `SOURCE_UNAVAILABLE`
Any other git process,        90 s, or 20 s to list   The same
  `--git-timeout-seconds`       branch heads

The gateway polls a repository's branch heads every 30 s (`--git-poll-seconds`), and stops when nothing has needed them
for 15 minutes. When an app reports a new commit, it polls at once, but at most once a second. A sync always waits for a
new poll. While polling fails, the fields that need a head are errors.

A revision may be `HEAD`, a branch, a tag, a full ref, a commit id, or a version range such as `1.2.*`. With a source's
`tagPrefix`, a range or a plain version is looked up among the tags that start with it.

Processes
---------
The first read of a repository's files takes two git processes: one fetches, and one `git cat-file` reads. Listing its
branch heads takes a third. The reader stays running for later reads, until the clone is fetched, repacked or deleted. A
read that finds it busy waits up to 0.5 s, and then starts a second one. A batch of over 100 files or commits neither
waits nor is waited for.

Limit on idle  Value                                                        When it is exceeded
  readers
=============  ===========================================================  =====================================
Time           30 s                                                         The reader is stopped
Number         320, or fewer if they would take over a quarter of the       The least recently used is stopped
                 open-file limit, at three files each
Memory         128 MB in all, and 32 MB for one. A new reader takes about   The least recently used, or the large
                 0.3 MB. Without `/proc`, as on macOS, each counts as 8 MB    one, is stopped

Allow for these processes if you limit the number in a pod. A query over more repositories than there are idle readers
starts a reader for each round of reads. With git older than 2.36, and for mirrors, no reader is kept, and each round
starts two. `gateway_upstream_calls_total` counts a reader once, with the outcome of its first read.

The number of git processes that talk to remotes is limited. A process that hangs stops counting against the first limit
after a second, so it delays the queue by a second at most. Only when the second limit is reached do healthy remotes
have to wait for silent ones.

Processes              In all  For one host
=====================  ======  ============================================================
In their first second  16      8
Running                256     48, of which 16 may be for remotes whose last attempt failed
"""

from gateway.sources.git.options import DEFAULT_ALLOW, MAX_FILE_BYTES, GitOptions
from gateway.sources.git.ranges.records import (
    BranchCommit,
    CommitRange,
    Difference,
    FileChange,
    HistoryRequest,
    PathHistory,
    RangeCommit,
    RangeCommits,
    UnrelatedHistories,
)
from gateway.sources.git.records import Commit, File, FolderListing, Head, InLfs, InSubmodule, ResolvedPath, Symlink
from gateway.sources.git.remotes import Remote
from gateway.sources.git.repositories import CommitGone

__all__ = [
    "DEFAULT_ALLOW",
    "MAX_FILE_BYTES",
    "BranchCommit",
    "Commit",
    "CommitGone",
    "CommitRange",
    "Difference",
    "File",
    "FileChange",
    "FolderListing",
    "GitOptions",
    "Head",
    "HistoryRequest",
    "InLfs",
    "InSubmodule",
    "PathHistory",
    "RangeCommit",
    "RangeCommits",
    "Remote",
    "ResolvedPath",
    "Symlink",
    "UnrelatedHistories",
]
