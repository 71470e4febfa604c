"""How a later state differs from an earlier one. The two may be of different apps, planes and kinds of source.

Commits that edited the Application
-----------------------------------
The Application comes from               Commits that are searched
=======================================  ============================================================================
A parent app                             Those to the parent's inputs, whichever tool renders it
An ApplicationSet                        Those to the generator files that make the app's row
Either, and an app manages that in turn  Also those that edited the parent's Application or the set's manifest, up to
                                           four levels

- A commit that edited only a sibling is not listed. A setting that was edited by hand has no commit.
- A manual sync back to an earlier deploy's settings has the commits that it took out in `removedCommits`.
- An edit that was undone again before the deploy may be left out. A merge of over 30 commits is listed as itself.
- A parent that you may not see adds nothing. A set's commits need the right to its parameters.
- `reason` says so if the parent cannot be rendered, a generator file was moved, or the edit lies more than 2,000
  commits back.

Commits between two apps
------------------------
With prod as the earlier state and staging as the later one:

- Staging went from 1 to 2 to 3, and prod has 1: `commits` has both edits. If prod then copied 2, only the edit to 3.
- Both had 2, and prod went back to 1: `removedCommits` has prod's edit.
- The two never had the same value: each list has its side's last edit, unless one commit made both apps' first files.

YAML and JSON are compared by value, and other files by line. Comments and the order of a list do not count.

Diffs
-----
- A multi-line string is compared line by line. Each hunk's header ends with the path of its first changed line.
- A line whose secret changed is removed and added, and is masked both times.
- What a chart makes anew at each render, such as a random password, is no change.
- A drift's diff leaves out `status`, `managedFields` and kubectl's last applied configuration, unless they differ.
- Where hundreds of lines moved, the diff is correct but may not be the shortest. An object of over 200,000 lines has an
  error in place of its `diff`.

Generated names. Kustomize ends a generated ConfigMap's or Secret's name with a hash of its content. If exactly one was
removed and one added whose names differ only in that hash, they are one MODIFIED change. They stay apart if one state
lacks objects that the other may have, and in `drift`, where the old object stays until it is pruned.

Hooks. `hookType` comes from `argocd.argoproj.io/hook`, or else from `helm.sh/hook`. Several types are joined by commas,
as in `PreSync,PostSync`. `Skip` counts only alone.

Helm's hook                     `hookType`
==============================  ======================================
`pre-install`, `pre-upgrade`    `PreSync`
`post-install`, `post-upgrade`  `PostSync`
`pre-delete`, `post-delete`     `PreDelete`, `PostDelete`
`crd-install`                   Null
Any other, such as `test`       `Skip`, since Argo CD never applies it

Several sources, chart ranges and hydrated apps
-----------------------------------------------
- Sources are matched by repository and path, so reordering them does not mix up their commits, files or values. Only
  `settings` compares them by position.
- When several sources have Helm values, each path in `values` starts with its source, as in `sources[1].image.tag`.
- When a packaged chart's range resolves to another version, `settings` lists that as `sources[0].revision`.
- For an app with a source hydrator, `commits` has those of the dry source, and any that somebody pushed straight to the
  hydrated branch. The hydrator's own commits are left out.

Argo CD's history has neither a deploy's destination nor the nulls of its `valuesObject`. The gateway takes both from
the spec as it watches, and keeps them in the ledger. A deploy from before it first saw the app has the destination of
that time. A null in `settings` has null both `before` and `after`.

Links to commits and pull requests
----------------------------------
`url` and `pullRequestUrl` are built from the repository's URL and the commit's message, without a request to the host.

Host                 Recognised by                       The message that names a pull request
===================  ==================================  ===========================================================
GitHub               `github` or `ghe` as a word of the  `Merge pull request #12`, or a subject that ends in `(#12)`
                       host name
GitLab               `gitlab`                            `See merge request group/project!12`, or a subject that
                                                           ends in `(!12)`
Bitbucket Cloud and  `bitbucket`                         `Merged in … (pull request #12)`, `Pull request #12:`
  Data Center
Gitea and Forgejo    `gitea`, `forgejo` or `codeberg`    `Merge pull request '…' (#12)`, or a subject that ends in
                                                           `(#12)`
Azure DevOps         `/_git/` in the path, or its SSH    `Merged PR 12:`
                       host

Both are null for any other host. In a comparison, a commit whose own message names no pull request gets that of the
merge that brought it in. A pull request that was merged by rebasing leaves no trace in git, so it has no link.

Objects that Argo CD rendered
-----------------------------
In these cases the gateway's incomplete answer stays, and its `reason` adds the cause:

Case                                                    Why
======================================================  =============================================================
The state's settings, apart from `targetRevision`, are  Argo CD renders only with today's spec
  not today's spec, or the app is deleted
A source has no resolved revision                       Argo CD would choose one, and not say which
A hydrated app                                          Argo CD would render the dry source
Argo CD before 3.0                                      Asking for revisions would change its server's cached copy of
                                                          the app
A subscription                                          Subscribers share replies, while an answer belongs to one
                                                          token
The call fails, is refused or is over a limit

Argo CD's objects differ from the gateway's in what they can tell:

- An old deploy is rendered today, with today's plugin. If it has a part that the gateway does not read, `complete` is
  false, since that part may have changed. `ARGOCD_APP_SOURCE_TARGET_REVISION` holds the revision, and not the branch.
- Objects are compared only with those of the same renderer. If one state needs Argo CD, it renders both. If it can
  render only one, `changes.objects` comes from the gateway's renderings. Images may come from either.
- A change to a Secret's value is not listed, since Argo CD hides the values. If both states have a Secret, the
  comparison says so, and `objects` is null where it would be empty.
- A random value may be listed as a change, and `reason` says so whenever objects are listed.
- Tracking is removed. Where Argo CD tracks by label, a label of the app's own with that key is removed too.
- Objects are masked, and so are copies of a credential in the app's settings or Helm values. A secret that a plugin
  fetches is masked only where its key or its form gives it away.
"""

from gateway.compare.comparer import Comparer
from gateway.compare.comparison import Comparison

__all__ = ["Comparer", "Comparison"]
