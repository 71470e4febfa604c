"""Renders the sources of an app.

Of several objects with the same group, kind, namespace and name, Argo CD applies the last, as when a later source
overrides an earlier one. `objects`, `images` and every comparison have only that one.

A masked value stays masked where a template or a patch copies it: whole, in part, in another case, in base64 or as a
key. A word that the app's files also show in plain is not masked, nor is a value that a template changed, as by
`sha256sum`.

How the figures in docs/manifests.md were measured
--------------------------------------------------
Each folder with a kustomization in four public repositories was also built with `kustomize build` 5.8.1, with no
options and no network. The repositories were `argoproj/argocd-example-apps`, `kostis-codefresh/many-appsets-demo`,
`gnunn-gitops/cluster-config` and `operate-first/apps`.

Kustomize built 1,229 folders. Another 25 are broken, and the gateway gave an error. The other 47 need the network, Helm
or a plugin, and the gateway gave `complete: false`.

The Helm Applications of six public repositories were served with `--files` and `--git-mirror`, with no network. Their
`manifests` were compared with `helm template`, run on a checkout with each app's value files, inline values and
parameters. Apps came from manifests, ApplicationSets and apps of apps, with at most 60 drawn at random from a
repository. Helm 3.19.0 and 4.2.0 gave the same counts: 141 of 142 agreed (99.3%). Thirteen of the apps have several
sources.

Repository                                      Commit   Helm apps found  Need no network  Compared  Agreed
==============================================  =======  ===============  ===============  ========  ======
`lsst-sqre/phalanx`, four environments          650a0ef  139              80               60        59
`alphagov/govuk-helm-charts`, two environments  6aa2976  149              134              60        60
`huseyindeniz/gitops-lab`                       9d53974  34               13               13        13
`cterence/homelab-gitops`                       5f40c0a  47               3                3         3
`argoproj/argocd-example-apps`                  0d521c6  4                3                3         3
`ibm-mas/gitops`                                0e28bc6  3                3                3         3

Masking by key names was off. A value that was still masked, or was `<generated>`, matched any text: that was at most
113 of about 75,000 values. Both sides were given Kubernetes 1.34.0, and two apps that read the version were marked
incomplete. The one app that differed prints Helm's whole context, and the gateway masked some of its keys.
"""
