"""Works out what an app's sources read and render.

The inputs of each kind of source
---------------------------------
Source             Inputs
=================  ====================================================================================================
A chart in git     `Chart.yaml`, `values.yaml`, their lock, schema and requirements files, `.helmignore`, `templates/`,
                     `crds/` and `charts/`. Likewise for each `file://` dependency
Any chart          The app's value files and file parameters that are in git, including `$ref` files and the matches of
                     globs
Kustomize          Each kustomization that it reaches, and their resources, components, patches, generator files,
                     replacements and plugin configurations. Also the value files and local charts of `helmCharts`
A directory        The files that `recurse`, `include` and `exclude` select
Jsonnet            Each file that its code, or the code of a variable, can import, and each place where that file is
                     looked for first
A plugin           The whole folder, and the paths in the `manifest-generate-paths` annotation
Any source in git  `.argocd-source.yaml`, `.argocd-source-APP.yaml`, and each symlink on the way to an input, with its
                     target

If many apps keep their value files inside one shared chart, each app's inputs have only its own. The exception is a
chart that can read any of its files: one whose templates or values use `.Files`, or call a template of a library chart
that is not in git. Then the whole chart counts, less what `.helmignore` names.

Caching
-------
When a branch moves, one diff shows which apps' inputs were touched, and only those apps are read again. That shortcut
does not apply to a hydrated app or one with incomplete inputs, which is read again at each commit. An app with a remote
base at a tag is read again for each query.

`--values-memory-bytes` bounds these caches and those of values together. Objects are held compressed, and a large one
that Helm renders alike for many apps, such as a CRD, is held once. The default has room for about 350 apps of Argo CD's
own chart. Up to 60 MB more holds what is worked out once for each chart and for each large object.

Apps take turns at the renderers. One renderer is kept for builds of under a second: a longer build uses it only until
another app waits, and is then started again when another renderer is free.

What a renderer is given
------------------------
- A path or symlink that leads out of its repository is an error, whatever the load restrictor says.
- Kustomizations and plugin configurations are written out again. Each reference becomes a plain relative path to a file
  of the copy, or is left out. Kustomize never sees a URL, or text that it could take for either a path or YAML.
- Kustomize gets none of the gateway's environment and no PATH. Plugins are never enabled.
- An app's Kustomize settings are written into the kustomization, and never become arguments.
- Helm gets one archive that holds the chart and its subcharts, and copies of the value files. Each setting is one
  `--flag=value`. A release name that is a template is not rendered, and a file parameter's name may hold no `=` or
  comma.
"""
