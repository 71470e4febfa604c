"""Lists and watches a Kubernetes cluster, and turns its objects into records.

The gateway lists each kind once, and then watches it. While a watch is broken or behind, answers come from the last
good state and are marked `stale`. The pause between retries grows to 4 s, plus any `Retry-After`.

It measures the delay only on a busy watch, which is one that brought three or more changes in 2 s. It asks the server
for the current resource version, by listing one object. If a change older than that version arrives more than 3 s after
the answer, the plane becomes stale, its `reason` says why, and the metric `gateway_plane_stale` is set.

A list is read from the API server's watch cache, which spares etcd, and is decoded as it arrives. If that cache is
behind what the gateway has already seen, the list is read from etcd in pages. A malformed object is left out, and the
log gives its name and the cause.

Tokens, token files, client certificates, exec plugins, `as`, `tls-server-name` and `proxy-url` all work. The gateway
reads the credentials again every minute, before a plugin's token or certificate expires, and after a 401.

- If a user has both a `tokenFile` and a `token`, the file is used unless it is missing or empty.
- As in kubectl, an exec plugin is not run for a user that has a token or a client certificate.
- A plugin's `provideClusterInfo` is not supported.
- The gateway never writes to the kubeconfig. If your `auth-provider` rotates refresh tokens, use an exec plugin
  instead.

When a write or a TokenReview gets a 429 with `Retry-After`, the gateway sends it again up to 10 times, as kubectl does.
It fails at once if the wait would be longer than the request's timeout.
"""
