"""Evaluates the Jsonnet files of a directory source.

The `jsonnet` extra has go-jsonnet 0.22, and Argo CD 3.4 has 0.21.

- `tlas`, `extVars` and `libs` apply, with `$ARGOCD_APP_*` expanded in the variables.
- An import is looked for beside the importing file, then in `libs` from last to first, then in the source's folder.
- Imports come only from the repository. One that leads out of it is an error. One in a submodule, or behind a symlink
  that leads out, gives `complete: false`. A source may have 20,000 imports, in at most 100 levels.
- `std.thisFile` is the path from the repository's root, after a slash. In Argo CD it starts with a temporary folder.
- A secret stays masked wherever the code copies it, if its name marks it as one: a variable, a field or local whose
  value is a string literal, or a key of an imported JSON or YAML file.
- An error has Jsonnet's first line and its place, cut where it would quote code, an object or an array.
"""
