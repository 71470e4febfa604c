"""Follows the graph of a kustomization, and builds it with the real program.

The app's `kustomize` settings apply as in Argo CD, once any `.argocd-source` files have overridden them: prefix,
suffix, namespace, images, replicas, labels, annotations, patches and components. `$ARGOCD_APP_*` is expanded in images
and labels, and in annotations with `commonAnnotationsEnvsubst`.

Four of the `kustomize.buildOptions` in `argocd-cm` apply: `--load-restrictor`, `--reorder`, `--enable-helm` and
`--enable-managedby-label`. A deploy gets today's. If the gateway does not have `argocd-cm`, it allows charts, and files
outside a kustomization's folder.

For `helmCharts` the gateway runs Helm itself, and gives kustomize the objects. A chart comes from `chartHome` in git if
it is there, and else from its `repo`. Namespaces and `valuesInline` follow kustomize 5.8.1.

Kustomize is run without network access or plugins, so some kustomizations are rendered only in part:

The source has                                                Objects                              `complete`
============================================================  ===================================  ==================
A remote base whose `?ref=` is a commit or tag                All                                  true, unless a
                                                                                                     deploy's tag may
                                                                                                     have moved
Any other remote base or URL in `resources`; a chart that is  Those of the other resources. None   false
  not read, or that two overlays give different namespaces;     if those do not build alone
  `helmChartInflationGenerator`
A remote component, patch or other file that is not read, a   None, since any object might differ  false
  submodule, or a plugin that is not built in
A `version` other than the gateway's, or an unknown build     All, built with the gateway's        false
  option                                                        version and without the option

The gateway reads a pinned remote base itself, under the rules for git, so the app's project must admit its repository.
The caller needs the same access to it as to the app's own repositories. A tag means the commit that it points to today.
A deploy is therefore incomplete if that commit is newer than the deploy, or if the tag is one that usually moves, such
as `v1` or `stable`.
"""
