"""The filter terms that search what apps are made of: their tools, images, charts, files and deployed values.

Each term gives, for each app, True, False or the error that leaves the app in doubt.

Images
------
It searches                      Which has
===============================  ====================================================================================
The app's Pods                   Every container of theirs, also those that a webhook or an operator added
Each object's last report        The `containers` that a sync applied. Argo CD reports them since 3.1, and keeps only
                                   the last sync's report. The gateway keeps earlier ones while it runs
The rendered objects of what is  The workloads that have no report or no Pod, and common custom resources that name
  applied                          images

An app is rendered only if a workload has no report or no Pod, since a report has no `initContainers`. A custom resource
that the gateway does not know is searched only by its Pods.

An app with no matching image is in doubt if:

- Argo CD has not compared it, and reports no image;
- a workload has no report or no Pod, and cannot be rendered or is no longer in the source;
- a workload was edited outside its source, and no Pod has its reported images;
- a sync changed only some of its objects, and only one of the two states has the image;
- the search has spent 15 seconds on rendering. Renderings are cached, so the next search gets further.

A lone number, a year or a number with a leading zero counts as a version only if its first number is within ten of one
in the range. So `16` is outside `<15`, and `2026.01.15` is inside `<2026.2`.

Charts
------
An app with no matching chart is in doubt if it may have charts that are not known:

- A chart or a dependency cannot be read. If that is because the gateway may not contact its repository, see packaged
  charts.
- A plugin renders it, or it has a kustomization with `helmCharts` or with a base that is not read.
- It is not Synced, and its last deploy cannot be read or is missing from its history.
- The search has a `version`, and the chart is a dependency with a range and no lock.

Files
-----
`repoUrl` takes the repository's HTTPS, SSH or git address in any spelling, or the address of a page in it on GitHub or
GitLab. It need not be the one that the apps use, and it is never contacted. Apps match whichever branch they track. A
repository that no app reads matches nothing, so check the URL with `paths: ["."]`.

`reads` lists only apps that exist, and takes one step:

- A new file from which an ApplicationSet would generate a new app matches nothing.
- A file that holds an Application or an ApplicationSet matches the parent app that applies it, not the apps that it
  defines.

An app that does not match is in doubt if:

- its `inputs` are not `complete`, as with a plugin or a remote base that is not read;
- its ApplicationSet cannot be evaluated, or generates it through a symlink;
- a `merge` generator would read the new file, whose content decides which app it overrides.

Deployed values
---------------
An app that was never deployed, or that Helm does not render, does not match. A masked value equals nothing. An app is
in doubt if:

- the answer depends on values that cannot be read;
- it has objects in the cluster, and no sync of it is known;
- a sync has applied only part of a state in which the answer differs, and the objects that use the value disagree;
- an object that uses the value was edited by hand.

For the last two, the gateway renders the app with another value, and takes the objects that change as those that use
it. A search does that for at most 50 apps, and leaves the others in doubt.
"""
