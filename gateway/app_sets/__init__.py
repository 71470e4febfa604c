"""Does what Argo CD's ApplicationSet controller does, to find an Application's parameters or to generate it whole.

Go templates have Sprig's functions except `env`, `expandenv` and `getHostByName`. They also have `normalize`,
`slugify`, `toYaml`, `fromYaml` and `fromYamlArray`. A template cannot reach the environment, files or the network.
Every number is a float64, so `1000000` prints as `1e+06`.

The gateway runs a set's generators once, and keeps the result until something changes: the set's spec, a branch that it
reads, or Argo CD's projects, Secrets or settings. After a commit, only the changed files are parsed and rendered again.
If a run could not reach git, the first request that comes five seconds or more later runs it again.

Incomplete answers
------------------
Case                                                             What `values` holds
===============================================================  ====================================================
The generator is never run, or it is `clusters` and the Secrets  The parameters that the set's spec fixes, and those
  cannot be read                                                   that can be recovered from the Application
A name or a value calls a function that is random, reads the     The other parameters. The function is not run
  clock or the time zone, or handles keys
Several rows render the same name                                The parameters that those rows share
Several rows of a `merge` override a map that a `matrix` shares  The other parameters. Argo CD's own result is random
  between them                                                     here
A git generator reaches a submodule                              The submodule is not read. Rows from outside it are
                                                                   complete
The app's project does not permit the repository                 Null
The set no longer generates the app                              Null

If the template copies a parameter unchanged into the app's name, a label, the project, the destination or a source, the
gateway can read it back from the Application. It does so only when there is exactly one way to match the text to the
template.

For example, the template `{{.branch}}-{{.number}}` could have made `fix-login-12` from `fix` and `login-12`, or from
`fix-login` and `12`, so neither parameter is recovered. If a label also holds the number, both are.

- A recovered value is always a string, whatever its original type.
- A field is not used if `ignoreApplicationDifferences` exempts it, or if `templatePatch` may have replaced it.
- A Helm parameter is used only if its name ends in a word such as `tag`, `image` or `branch`. Otherwise a credential
  could reappear under a name that is not masked.

Whole Applications
------------------
To tell which apps a set would create, change or delete, the gateway renders every field of the template, with the
generator's own template over the set's. It then applies `templatePatch`, and adds the finalizer and the owner, as the
controller does. What becomes of each app follows the controller's rules:

Case                                                Result
==================================================  ==================================================================
A generator, a template or the patch fails for any  None of the set's apps changes
  row
Several rows render one name, or the project or     That app is neither created, updated nor deleted. With `--files`,
  the cluster does not exist                          projects and clusters are not checked
`applicationsSync` is `create-only` or              No app is updated
  `create-delete`
`applicationsSync` is `create-only` or              No app is deleted when its row goes
  `create-update`
`preservedFields` or                                The app keeps today's value. A change elsewhere in a list replaces
  `ignoreApplicationDifferences` names a field        the whole list, with its ignored fields
An app is deleted                                   Its objects go with it if it has a resources finalizer.
                                                      `preserveResourcesOnDeletion` only keeps the controller from
                                                      adding one
The set is deleted                                  So are its apps, unless the set has a finalizer and a policy that
                                                      deletes none
The set has a RollingSync                           The apps' automated sync is switched off

The controller's own policy, its override switch and its preserved labels and annotations are read from
`argocd-cmd-params-cm`, under `applicationsetcontroller.`: `policy`, `enable.policy.override`, `global.preserved.labels`
and `global.preserved.annotations`.

These are reported as unknown:

- An app with a field that calls a random function or reads the clock.
- A `templatePatch` with `$retainKeys`, `$setElementOrder` or `$deleteFromPrimitiveList`. `$patch` works.
- An entry of `jqPathExpressions` that has more than paths, `[]`, `|`, three commas, and `select` with `==`, `!=`,
  `and`, `or`, `not`, `has`, `startswith` or `endswith`. Other jq can run without end, so it is not run.

Known differences
-----------------
- For `appSetValues`, the gateway renders only the name for every row, and the destination namespace when it is needed.
  A template that fails in another field therefore stops Argo CD but not the gateway. The set's `conditions` show that
  failure.
- Whole Applications follow Argo CD 3.4. Older releases differ in which empty fields they write.
- If Kubernetes refuses one app's name or label, the controller also deletes none of the set's apps. The gateway only
  marks that app.
- A few calls that Go refuses succeed here, such as `hasKey` on a null.
- `typeOf` reports every list as `[]interface {}`. Bytes that are not valid UTF-8 become U+FFFD.
- Git generators do not follow symlinks to directories, and do not fetch LFS content. Of git's pathspec magic, they
  understand only `:(glob)`, `:(literal)` and `:(top)`.

`tests/app_sets/test_against_argocd.py` gives the sets in `awkward.py` to the real controller, and compares its
parameters with the gateway's, including their types. `test_generation_against_argocd.py` makes random sets, edits their
apps by hand, changes the sets, and compares every Application that is left. `TEST_SETS_SEED` chooses other sets.
"""

from gateway.app_sets.evaluation import Evaluation
from gateway.app_sets.generation import GeneratedApp, Generation
from gateway.app_sets.pins import Pin
from gateway.app_sets.reconciling import Action, Reconciled, reconcile
from gateway.app_sets.row_index import AppSetValues

__all__ = ["Action", "AppSetValues", "Evaluation", "GeneratedApp", "Generation", "Pin", "Reconciled", "reconcile"]
