"""The `doctor` command's checks.

It checks                                                                                 When
========================================================================================  =============================
That each kind can be listed, in each plane                                               Always
That git is installed, and that up to 20 of the apps' remotes answer                      Always
That no Application is outside Argo CD's managed namespaces                               Always
That Helm, kustomize and Jsonnet are installed, if an app needs them, and that each       Always
  plane's major version of Helm is
How many apps have a service and an environment                                           Always
That the ledger is undamaged and can be written, that its disk has 256 MiB free if it is  On a cluster
  a file, that it has no gap in the last 7 days, and that every app can be stored
The right to patch Applications                                                           `--allow-writes`
The right to create TokenReviews                                                          `--kubernetes-auth`
That Argo CD's policy can be read and parsed                                              Either kind of authentication
That the issuer's keys can be read                                                        `--oidc-issuer`
That Argo CD's API answers, and gives the resource trees of up to 20 apps                 `--argocd-url`
That Applications hold their resources' health                                            Without `--argocd-url`
One request for each Palette project                                                      `--palette-url`
"""
