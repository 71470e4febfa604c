import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.values.masking import MASK, Masker

masker = Masker()

SECRET = """password adminPassword DB_PASSWORD rootpassword passwd passphrase smtp_pass token authToken GITHUB_TOKEN
secret clientSecret client-secret apiKey APIKey api_key apikey privateKey secretKey secretAccessKey
AWS_SECRET_ACCESS_KEY encryptionKey credentials tls.key .dockerconfigjson db.password spring.datasource.password
htpasswd SENTRY_DSN passwordHash secret_key_base existingPassword name.password profilePassword
erlangCookie routing_key STRIPE_KEY GITHUB_PAT APP_SALT requirepass masterauth bindpw keystorepass basicAuth"""
SHOWN = """secretName existingSecret existingSecretPasswordKey key tlsSecretName secretRef imagePullSecrets passwordFile
tokenUrl topologyKey publicKey tokenizer maxTokens bypass compass keycloak username auth.existingSecret secretary
passwordSecretKey tls.secretName secretStoreRef envFromSecret extraEnvVarsSecret tlsSecret JWT_PUBLIC_KEY
TOKEN_TTL_SECONDS passwordMinLength tokenService.image.tag"""


@pytest.mark.parametrize("key", SECRET.split())
def test_credentials_are_masked(key):
    assert masker.mask({"a": [{key: "hunter2"}], key: 1234}) == {"a": [{key: MASK}], key: MASK}


@pytest.mark.parametrize("key", SHOWN.split())
def test_references_and_lookalikes_are_shown(key):
    assert masker.mask({key: "shown"}) == {key: "shown"}


@pytest.mark.parametrize(
    "values",
    [
        {"automountServiceAccountToken": False, "password": "", "token": None},
        {"env": [{"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]},
        {"env": [{"name": "SECRET_NAME", "value": "db"}, {"name": "LEVEL", "value": "info"}]},
        {"volumes": [{"secret": {"secretName": "tls"}}], "passwordSecret": {"name": "db", "key": "pw"}},
        {"sealed-secrets": {"image": {"tag": "v1"}, "replicaCount": 2, "resources": {"limits": {"cpu": 1}}}},
        {"kind": "ConfigMap", "data": {"a": "b"}, "ca": "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUMvakNDQWVh"},
        {"command": "run --port 80 --use-token --password-file /a"},
        {"passwordSecret.name": "db", "passwordSecret.key": "pw"},
        {"image": "oci://registry:5000/vault/secret@sha256:abc", "url": "http://token:8080/a?b=c"},
        {"repo": "ssh://git@host/a.git", "arn": "arn:aws:secretsmanager:eu:1:secret:db"},
    ],
)
def test_values_without_credentials_come_back_as_the_same_object(values):
    assert masker.mask(values) is values


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([{"name": "API_KEY", "value": "x"}], [{"name": "API_KEY", "value": MASK}]),
        ([{"key": "db.password", "value": 5}], [{"key": "db.password", "value": MASK}]),
        ({"secrets": {"db": "x", "all": ["y"], "on": True}}, {"secrets": {"db": MASK, "all": [MASK], "on": True}}),
        ({"secret": {"key": "x"}}, {"secret": {"key": MASK}}),
        ({"existingSecret": {"password": "x"}}, {"existingSecret": {"password": MASK}}),
        ({"secrets.db": "x", "tokens.0": "y"}, {"secrets.db": MASK, "tokens.0": MASK}),
        (
            {"env.0.name": "TOKEN", "env.0.value": "x", "env.1.name": "LEVEL", "env.1.value": "info"},
            {"env.0.name": "TOKEN", "env.0.value": MASK, "env.1.name": "LEVEL", "env.1.value": "info"},
        ),
        (["--password", "x", "--token=y", "--port", "80"], ["--password", MASK, "--token=***", "--port", "80"]),
        ("postgres://app:p@ss/w0rd@db:5432/shop", "postgres://app:***@db:5432/shop"),
        ("redis://:x@a,redis://u:y@b", "redis://:***@a,redis://u:***@b"),
        ("amqp://me@example.test:x@mq/", "amqp://me@example.test:***@mq/"),
        ("https://ghp_0123456789abcdefghij@host/a", "https://***@host/a"),
        ("jdbc:mysql://db/a?user=u&password=x&ssl=1", "jdbc:mysql://db/a?user=u&password=***&ssl=1"),
        ("host: db\r\npassword: x y\r\nport: 1", "host: db\r\npassword: ***\r\nport: 1"),
        ('{"token":"x\\"y","port":1}', '{"token":***,"port":1}'),
        ("password: |\n  x\n", MASK),
        ("secrets:\n  db: x\n", MASK),
        ("env:\n- name: TOKEN\n  value: x\n", MASK),
        ("-----BEGIN RSA PRIVATE KEY-----\nx", MASK),
        ({"key": "LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVktLS0tLQpNSUlFb3dJQkFB"}, {"key": MASK}),
        (
            {"kind": "Secret", "data": {"a": "eA==", "db_name": "eA=="}, "stringData": {"b": "x"}},
            {"kind": "Secret", "data": {"a": MASK, "db_name": MASK}, "stringData": {"b": MASK}},
        ),
        ("kind: Secret\ndata:\n  a: eA==\n", MASK),
        ("https://hooks.slack.com/services/T0/B0/x", "https://hooks.slack.com/***"),
        ("app:p@ss@tcp(db:3306)/shop", "app:***@tcp(db:3306)/shop"),
        ("https://a.example/b?sv=1&sig=x", "https://a.example/b?sv=1&sig=***"),
        ("mysql --port 1 --password 'x y' -h db", "mysql --port 1 --password *** -h db"),
        ("requirepass x\nmaxmemory 1", "requirepass ***\nmaxmemory 1"),
    ],
)
def test_credentials_are_found_by_their_surroundings(values, expected):
    assert masker.mask(values) == expected


def test_the_patterns_can_be_replaced():
    custom = Masker(["^pin$", "myCode"], ["^public"])
    values = {"PIN": 1, "myCode": 2, "publicMyCode": 3, "password": 4}
    assert custom.mask(values) == values | {"PIN": MASK, "myCode": MASK}
    with pytest.raises(ValueError, match="not a valid pattern"):
        Masker(["("])


keys = st.sampled_from(["a", "password", "secretName", "name", "key", "value", "b.name", "b.value", "kind", "data"])
leaves = st.sampled_from(["TOKEN", "Secret", "plain", "x://u:p@h", 1, None])
trees = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=12)
maps = st.dictionaries(keys, trees)


@pytest.mark.slow
@given(maps, maps)
def test_masking_changes_nothing_and_a_model_does_not_alter_the_answer(model, changes):
    values = model | changes | {"a": model}
    model = model | {"a": model}
    untouched = copy.deepcopy(values)
    assert masker.mask_like(values, model, masker.mask(model)) == masker.mask(values)
    assert values == untouched
