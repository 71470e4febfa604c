"""Matches apps with their Palette counterparts, and finds drift between them.

References
----------
An Application can name its `profile`, `clusterGroup` and `virtualCluster` by a UID, a Ref or a selector. The gateway
looks in `forProvider`, `initProvider` and `atProvider`, and uses the first that has any of these. It then resolves them
in Crossplane's order:

1. A UID is used even if a Ref beside it names something else. With `policy.resolve: Always` the UID is ignored, unless
   the Application is being deleted.
2. A Ref is looked up by name, in the `namespace` that it gives or else in the Application's. The Ref is ignored if
   there is also a selector with `resolve: Always`.
3. A selector finds the object that has all its `matchLabels` and, with `matchControllerRef`, the same controlling
   owner. If several objects fit and Crossplane has not yet chosen one, the field is an `AMBIGUOUS` error.

A namespaced resource can refer only to namespaced resources, and a cluster-scoped one only to cluster-scoped ones.

What is decoded
---------------
Kind             Fields that are decoded
===============  ==================================================================================================
Every kind       The name and namespace, the name and UID in Palette, the tags, and the controlling owner
Application      The profile's UID, the first `config` item with its first `limits` item, references and selectors,
                   conditions, management policies, the names of its provider config and connection Secret, and the
                   annotations for pausing and matching
Profile, Group,  The labels, which selectors need, the conditions, and a profile's desired and observed version
  Cluster
"""
