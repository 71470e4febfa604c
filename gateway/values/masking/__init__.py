"""Hides the credentials in values and manifests, and keeps their shape.

What is masked
--------------
What is masked                                     Example
=================================================  =====================================================================
Strings and numbers at or below a key that names   `password`, `DB_TOKEN`, `stripeKey`, `REDIS_AUTH`, `tls.key`,
  a secret                                           `secrets: {db: …}`
The `value` beside a `name` or `key` that names a  `env: [{name: API_KEY, value: …}]`
  secret
A parameter that its name, or another parameter,   `{name: password, string: …}`, `args[1]` after `args[0]=--password`,
  marks as a secret                                  `env.0.value` beside `env.0.name=TOKEN`
The password of a login                            `login: "bob:***"`. Under another key, only a password that looks
                                                     generated
The contents of a Secret manifest                  `extraObjects: [{kind: Secret, data: …}]`
Passwords in URLs and connection strings, and      `postgres://app:***@db`, `?key=*`, `https://hooks.slack.com/*`
  chat webhooks
Passwords in command lines and argument lists      `--token=*`, `curl -u admin:*`, `[redis-cli, -a, ***]`
Credentials in a file that is embedded as a        INI, YAML, JSON, XML, SQL and headers. If the credential spans lines,
  string                                             the whole string is masked
Values that have the form of a credential, under   PEM private keys (also in base64), JWTs, `ghp_…`, password hashes,
  any key                                            long random base64, 32 or more hexadecimal digits
A YAML alias of a masked value                     `{password: &p …, other: *p}`. In generator parameters, any equal
                                                     string is masked too

These values are shown:

- References to a secret, such as `secretName`, `existingSecret`, `secretKeyRef` and `passwordFile`, and placeholders
  such as `${PASSWORD}`.
- Booleans, nulls and empty strings.
- The value of a key that is just called `key`, and ordinary settings whose names mention a secret, such as
  `TOKEN_ISSUER` or `externalSecrets.refreshInterval`. They are masked if the value looks generated.
- Values whose form shows that they are settings, even under a suspect key: `tlsKey: /etc/tls/tls.key`,
  `password: $DB_PASSWORD`, `secret: git-creds`, `secrets: {httpPort: 80}`. The ledger does not make these exceptions,
  so it stores such values masked.
- Hexadecimal numbers whose key says what they are, such as `checksum`, `commit`, `image.tag` or `zoneId`.
- A short credential, or one that is a UUID, under a name that does not suggest one.

The built-in patterns are in `keys.py`. A user's own patterns make no exception for ordinary settings or placeholders.

How the error rates in docs/values.md were measured
---------------------------------------------------
The sample comes from 990 files, with 23,157 non-empty strings and numbers. The rules were not tuned on them. They are
the values files of jfrog/charts, sentry-kubernetes/charts, gabe565/charts, codecentric/helm-charts, uc-cdis/gen3-helm,
stakater/application and open-telemetry/opentelemetry-helm-charts, and the YAML files of vehagn/homelab and
gruberdev/homelab.

The sample holds each distinct single-line pair that either release masks. It also holds each pair whose key has a word
such as `key`, `pass` or `token` and does not name a reference. So it has only the hard cases, and it cannot count a
credential under an innocent name that both releases miss. A repository's own habits weigh heavily in so small a sample.
Each label was made from the last three keys and the first 40 characters of the value. A stand-in such as `changeme`
counts as a credential. The data of Secret manifests, the ciphertext of SealedSecrets and two unclear pairs are left
out.
"""

from gateway.values.masking.forms import MASK
from gateway.values.masking.keys import DEFAULT_REFERENCE_KEYS, DEFAULT_SECRET_KEYS
from gateway.values.masking.masker import Masker

__all__ = ["DEFAULT_REFERENCE_KEYS", "DEFAULT_SECRET_KEYS", "MASK", "Masker"]
