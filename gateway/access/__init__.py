"""Who the caller is, and what Argo CD lets them see.

Groups from userinfo
--------------------
When                                                                         The caller gets
===========================================================================  ===================================
The endpoint refuses the token, names another subject, or cannot be reached  `FORBIDDEN` for the planes that use
                                                                               it, with the cause
A claim that the plane's `scopes` names overflowed (`_claim_names` or        `FORBIDDEN` for that plane
  `hasgroups`), and no endpoint gives it. Microsoft Graph is not asked
The endpoint is neither on the server of `--oidc-issuer` nor named by its    `FORBIDDEN` for that plane
  discovery. The token is not sent to it
`argocd-cm` cannot be read, so it is unknown where groups come from          `FORBIDDEN` for that plane

Without `repositories, get`
---------------------------
A field that needs the right is null, with a `FORBIDDEN` error that gives the policy line to add. The rest of the reply
is unaffected, but for these:

- A comparison whose `values` are withheld says `complete: false`.
- `findings` leaves out `AUTOMATION_MISMATCH`, `NAMESPACE_MISMATCH` and `UNDECLARED`, and an error says so. It is null
  if no other kind is found.
- A filter leaves out the apps whose values the caller may not read, and an error says so.

Repositories that only the gateway can read
-------------------------------------------
The gateway may have git or SSH credentials of its own, or a mirror. These must not open to an app's author a repository
that Argo CD would refuse them. So before it shows objects or commits to a caller without `repositories, get`, it lists
the remote's `HEAD` with only what Argo CD has for that app: the Secret that applies to its project, or no credentials.
That check uses none of the user's git configuration, `.netrc`, SSH keys, agent or `~/.ssh/config`. It keeps the
settings for HTTP proxies and certificate authorities.

When                                     The caller gets
=======================================  ===========================================================================
The remote lets Argo CD in, as a public  The fields
  one does
The remote refuses                       `FORBIDDEN` with the policy line, even for what is cached. Such deploys are
                                           unjudged in their metrics
The remote cannot be reached             The fields, for an hour after the last success. Otherwise
                                           `SOURCE_UNAVAILABLE`, also for metrics that count such deploys

An answer is renewed in the background when it is used after `--git-poll-seconds`, and before use if it is five minutes
old.

- A Kustomize remote base is checked as Argo CD fetches it: with the credentials of the source that leads to it, if that
  is on the same host, and not with its own Secret.
- A chart repository need not pass the check for `outcome` and the metrics. A URL counts as one if it starts with
  `oci://`, has a Secret of type `helm`, or is used only for charts by the caller's apps.
- A mirror's remote is contacted for this check, so `--git-allow` must permit it. With `--files` there is no Argo CD,
  and mirrors are not checked.
- If the gateway may not read Argo CD's Secrets, only public repositories pass. Grant `repositories, get` for the
  others.

Rare cases
----------
A namespace's pattern is a glob, or an RE2 expression between slashes. Argo CD also accepts look-ahead, but here such a
pattern matches nothing.

- Unusual globs can match differently than in Argo CD. Its glob library misses some matches, and adds others, when
  wildcards stand between braces, as in `{,-prod}{*e*,ops}`. Here a deny rule, a `!` pattern in `sourceRepos` and a deny
  sync window match everything that they match in Argo CD, and may match more. An allow rule of that kind may match a
  name that it does describe, but that Argo CD misses.
- `policy.matchMode: regex` breaks the built-in roles, as it does in Argo CD, because their `*/*` is not meant as a
  regular expression. Write roles of your own.
- When a git generator's file is broken, the error names the file only on the app that is known to come from that file.
  The set's other apps say only that a row failed. Callers who may get the set find the file and line in the error of
  `missingApps`.
- A Palette annotation that gives only an app's name matches only if no other managed app has that name, including apps
  that you cannot see. Write `NAMESPACE/NAME` to be safe.
"""
