"""Turns each change in the fleet into the events that each subscriber should get.

If a subscription selects one of these fields, it gets a `MODIFIED` event when the field changes, even if the
Application itself has not changed.

Selected field        Event when
====================  ==================================================================================================
`blockers`            A window opens or closes, the project is edited, or the rollout advances
`rollout`             The app's entry in its ApplicationSet's status changes
`parent`, `children`  One of those apps appears or disappears, or its `sync` or `health` changes. Its other fields cause
                        no event
`url`                 `url` in `argocd-cm` changes
"""
