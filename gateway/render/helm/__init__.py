"""Reads a chart and an app's Helm values as Argo CD and Helm do.

Values are incomplete when
--------------------------
- The chart, or a dependency that is switched on, is a packaged chart that cannot be read.
- Argo CD failed to resolve the revision, and neither the status nor the spec shows that Helm is not used.
- A values file is a URL, or is inside a chart that is not read.
- The chart, a subchart, a values file or a file parameter is in a git submodule. `ignoreMissingValueFiles` makes no
  difference to this.
- A file is in Git LFS, or the source is under another setting that is unknown or not supported.
- Two parameters overlap, as `a={x,y}` and `a[0]=z` do. Argo CD passes them to Helm in no fixed order.
- Two subcharts have the same name, or a subchart that has its own aliases or imports is used twice.
- `charts/` itself or the folder of a glob is a symlink, or a values file is listed a second time through a symlink.

The values of a deploy are also incomplete in these cases:

- The chart or a dependency has a version that floats.
- The deploy came from an earlier hydration that used inline values, or other settings than today's.
- The nulls of its `valuesObject`, or a project that it uses, are not known.

- Nulls in `valuesObject`. A null there deletes one of the chart's defaults. The gateway knows the nulls of a deploy
  that it watched, while Argo CD lists that deploy, and those of what runs once the app is Synced. For any other deploy
  of an app that it has seen with a null, `helmValues` and `changes` are incomplete, and `valueChanges` has an error.
- The project. If a deploy's settings use `$ARGOCD_APP_PROJECT_NAME`, it expands to today's, and the deploy's
  `helmValues` and `manifests` are incomplete. That spares the last deploy of a Synced app, and a deploy that only the
  ledger still holds, which has the project that the ledger recorded.

Filtering on incomplete values
------------------------------
If this is unread           The filter can still compare
==========================  ==========================================================================================
The chart's defaults        Scalars and lists that values files, inline values or parameters set
One dependency              The same, and those that the chart's own `values.yaml` sets. Also every path outside the
                              dependency and `global`, unless the dependency has `import-values` or may switch another
                              dependency on or off
A values file               Scalars and lists from the layers that override that file
A file parameter            Scalars and lists that the app or the chart's `values.yaml` sets at other paths
The source's folder in git  Nothing, because an override file in it could replace any setting

An unread layer could add keys to a map. So at a path that such a layer can set, the filter knows that a map exists, but
not whether it equals another map. A `null` at such a path shows only that the value is not a scalar or a list. A
subchart's copy of `global` is in doubt there too.

Large files
-----------
A value file is large if it takes over 100 KB once parsed, which is about 20 KB of YAML without its comments. The values
of an app with such a file are held compressed, and each read unpacks them. Ask for `values(path: …)` where you can:
only that part is then masked, and masking a whole file takes longer than parsing it.

A chart's own `values.yaml`, and a file that many apps share, are held uncompressed, once for each content. If hundreds
of apps each have a different large chart, a query for all their values holds all those charts while it runs, whatever
`--values-memory-bytes` is.

Rendering
---------
Helm never fetches. Packaged charts and dependencies come from the gateway's own store. If one of them, a submodule or a
value file at a URL is not read, the source is not rendered. That holds even if the values switch the dependency off:
Helm still needs it, and Argo CD fails too if it cannot fetch it.

Matter                What the gateway does                              `complete` is false if
====================  =================================================  ==============================================
Helm 3 or 4           Runs the one that the plane's Argo CD ships, or    That is unknown or not installed, and the
                        that `--helm-version` names                        input has something that the two treat
                                                                           differently: a null or several documents in
                                                                           a value file, or
                                                                           `.Capabilities.HelmVersion`. If both are
                                                                           installed, they are run and compared
The cluster's         Passes the app's `kubeVersion` and `apiVersions`,  They are not known, and a template reads them.
  version and APIs      or else the cluster's. A deploy gets today's       Version 1.34.0 and Helm's built-in APIs are
                                                                           then assumed, and a failure is a reason, not
                                                                           an error
The release's         Passes the one that is set. With none, Helm takes  None is set, and a template reads it
  namespace             `default` or Argo CD's own, by how Argo CD is
                        installed
`values.schema.json`  Has Helm validate it. If a schema refers to a URL
                        or another file, validation is skipped, so the
                        gateway may render values that Argo CD refuses
`lookup`              Finds nothing, as in Argo CD

Random values. A chart that calls a function such as `randAlphaNum`, `genCA` or `now` is rendered twice, the second time
with a later clock. Each word that differs becomes `<generated>`, as does a checksum of it. So it is never listed as a
change, while a real change in the same text is. Two renders can agree by chance on a very short random value, or on the
order of an unsorted `keys`, and those can still show as changes. A change to what `htpasswd`, `bcrypt` or `encryptAES`
is given cannot be seen, so such a chart is incomplete. Many charts have such a call only under a setting that is off.
So a chart is first rendered with those calls made to fail, and if that succeeds, one render is enough.
"""
