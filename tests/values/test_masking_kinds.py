"""Each kind of credential and of lookalike, written as a values file. HIDDEN must be masked, and SHOWN must not."""

import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.formats.yaml import read_documents
from gateway.ledger.redaction import Redactor
from gateway.values.masking import DEFAULT_REFERENCE_KEYS, DEFAULT_SECRET_KEYS, MASK, Masker

masker = Masker()
redactor = Redactor(masker)
RANDOM = "q7Zk2VxN9bLw4RtY8mHc3PdF"

BY_KEY = r"""
env: {SESSION_TOKEN_SECRET_KEY: HIDDEN, PASSWORD_KEY: HIDDEN, QUEUE_AUTH: HIDDEN, LEVEL: SHOWN}
{tokenKey: HIDDEN, mailerKey: HIDDEN, billing_key: HIDDEN, ldappass: HIDDEN, bearer: HIDDEN}
headers: {Cookie: id=HIDDEN, Accept: SHOWN}
auth: {username: SHOWN, database: SHOWN, password: HIDDEN}
{tls: {key: HIDDEN, mode: SHOWN}, taint: {key: SHOWN}}
{passwords: {registry: HIDDEN}, secrets: {user: HIDDEN}}
externalSecrets: {refreshInterval: SHOWN, creationPolicy: SHOWN, extra: HIDDEN}
secret: {items: [{key: SHOWN, path: SHOWN}]}
data: [{secretKey: SHOWN, remoteRef: {key: SHOWN}}]
secrets-operator: {tolerations: [{effect: SHOWN}], args: [SHOWN], token: HIDDEN}
{secretsManager: {region: SHOWN}, pullCredentials: {registry: SHOWN, password: HIDDEN}}
{TOKEN_AUDIENCE: SHOWN, TOKEN_EXPIRES_IN: SHOWN, CACHE_KEY: SHOWN, proxy_pass: SHOWN}
authorization: {mode: SHOWN, credentials: HIDDEN}
annotations: {checksum/secret: SHOWN, secrets.example.test/owner: SHOWN, example.test/token: HIDDEN}
env: [{name: CACHE_KEY, value: SHOWN}, {name: MAILER_KEY, value: HIDDEN}]
{connection.string: HIDDEN, api.key: HIDDEN, tokenService.port: SHOWN}
{password: &p HIDDEN, other: *p, list: [*p], name: SHOWN}
"""
BY_FORM = rf"""
{{a: HIDDEN{RANDOM}, commit: SHOWN0123456789abcdef0123456789abcdef, id: SHOWN{RANDOM}}}
{{passwordKey: HIDDEN-pw1, key: HIDDEN-pw1, TOKEN_ISSUER: HIDDEN-pw1}}
note: use ghp_HIDDEN{"a" * 30} for SHOWN
users: SHOWN:$2y$05$HIDDEN{"a" * 40}
{{password: "${{SHOWN}}", token: "{{{{ .Values.SHOWN }}}}", secret: "${{A:-HIDDEN}}", clientKey2: '{{{{ "HIDDEN" }}}}'}}
"""
LOGINS = r"""
{login: "SHOWN:HIDDEN", PROXY_USER: "SHOWN@example.test:HIDDEN", accounts: ["SHOWN:HIDDEN HIDDEN"]}
{credentials: {user: "SHOWN:HIDDEN"}, users: "SHOWN:HIDDEN\nSHOWN:HIDDEN", upstream: "SHOWN:HIDDENa1b2"}
[{name: SMTP_LOGIN, value: "SHOWN:HIDDEN"}, --login, "SHOWN:HIDDEN", "--login=bob:HIDDEN", "login: bob:HIDDEN"]
{login: "https://SHOWN", user: "system:serviceaccount:SHOWN", admin: "SHOWN.example.test:443", users: "a:${SHOWN}"}
{image: "web:SHOWNa1b2", sidecar: "web:1.2-SHOWN", scope: "read:SHOWN", tokenScope: "read:SHOWN"}
"""
# In small letters, as the names of files and objects are.
BESIDE_SUSPECT_WORDS = r"""
{tlsKey: /etc/tls/shown.key, credentials: shown.json, password: hidden.json, apiKey: /hidden/x7Kq2}
{password: $DB_SHOWN, token: $HIDDEN, secret: '{{ include "shown.name" . }}', clientSecret: "$oidc:shown"}
{git: {secret: shown-creds}, jwt: {secret: hidden-secret}, clientSecret: hidden-auth, peerSecret: shown-tls}
{passwordSecret: db-shown, PASSWORD_SECRET: hidden, idTokenSecretKey: shown-token, appSecretKey: hidden-token}
[{secretName: db, secretKey: shown-password}, {secretName: db, secretKey: hidden}, {secretKey: hidden-password}]
{secrets: {description: shown here, path: /run/shown, project: hidden}, credentials: {project: shown, db: hidden}}
secrets: [{name: db, type: shown, value: hidden}]
{external-secrets: {args: [shown], token: hidden}, secretSync: {options: [shown, password=hidden]}}
[{name: SSL_KEY, value: /etc/shown}, {name: TOKEN_HEADER, value: X-shown}, {name: AUTH_HEADER, value: Key hidden}]
a: "ssl_key=/certs/shown.pem\npassword=/certs/a.pem hidden"
[{secretKeys: {PASSWORD: password, TOKEN: shown-token}}, {secretKeys: {session: hidden, token: hidden}}]
{secrets: {vault: {helm: {chart: shown, token: hidden}}}, passwordlessMode: shown, passwordlessToken: hidden}
{password: '{{ printf "{{ .shown }}" }}', token: '{{ printf "hidden" }}', secret: {key: team/shown}}
{secret: {url: "https://shown.test/login", webhookUrl: "https://chat.test/hidden"}}
{apiKeyKey: shown-key, secretEnv: A_SHOWN, secrets: [../shown/a.yaml], key: $.shown.a1, jwtSecretKey: hidden-secret}
{secrets: {annotations: {hook: shown, token: hidden}}, serviceAccount: "ci:shown"}
{kind: Secret, stringData: {path: /run/hidden}}
"""
IN_ADDRESSES = r"""
a: jdbc:oracle:thin:app/HIDDEN@SHOWN:1521/x
a: https://maps.example.test/api?key=HIDDEN&zoom=SHOWN
a: postgres://app:HIDDEN@HIDDEN/HIDDEN@SHOWN/shop
a: postgres://app:/HIDDEN@SHOWN/shop
a: postgres://app:12/HIDDEN@SHOWN/shop
a: https://git.example.test:8443/SHOWN@v1
a: postgres://app:$(SHOWN)@db/shop
a: app:HIDDEN@SHOWN:5432/shop
a: Server=db;Password=HIDDEN HIDDEN&HIDDEN;Database=SHOWN
a: Server=db;Pwd={HIDDEN;HIDDEN};Database=SHOWN
"""
IN_COMMANDS = r"""
a: --token=HIDDEN --log-level=SHOWN
a: curl -u admin:HIDDEN http://SHOWN
a: curl -sSu 'admin:HIDDEN HIDDEN' http://SHOWN
a: curl --user=admin:HIDDEN -b id=HIDDEN http://SHOWN
a: curl -H "X-Api-Key:HIDDEN"
a: [curl, -u, "admin:HIDDEN", SHOWN]
a: [/usr/bin/redis-cli, -a, HIDDEN, SHOWN]
a: [ls, -a, SHOWN]
{command: [mysql], args: [-pHIDDEN, SHOWN]}
a: mysqldump -uroot -pHIDDEN SHOWN
a: mkdir -p SHOWN && sshpass -p HIDDEN ssh host
a: docker login -u ci -p HIDDEN SHOWN
a: rabbitmqctl add_user SHOWN HIDDEN
a: "run --password \\\n  HIDDEN --mode SHOWN"
a: "run \\\n  --password=HIDDEN \\\n  --mode=SHOWN"
a: java -Ddb.password=HIDDEN -Dmode=SHOWN
"""
IN_PARAMETERS = r"""
[{name: password, string: HIDDEN}, {name: tokens, array: [HIDDEN]}, {name: level, string: SHOWN}]
[{name: credentials, map: {db: HIDDEN}}, {name: auth, map: {user: SHOWN, password: HIDDEN}}]
[{name: "args[1]", value: HIDDEN}, {name: "args[0]", value: --password}, {name: "args[2]", value: SHOWN}]
[{name: "args[0]", value: --token}, {name: "args[1]", value: HIDDEN}, {name: "args[1]", value: HIDDEN}]
[{name: "command[0]", value: redis-cli}, {name: "args[0]", value: -a}, {name: "args[1]", value: HIDDEN}]
[{name: env.0.name, value: DB_PASSWORD}, {name: env.0.value, value: HIDDEN}, {name: env.1.value, value: SHOWN}]
[{name: "env[0].name", value: DB_PASSWORD}, {name: "env[0].value", value: HIDDEN}]
[{name: "extra[0].kind", value: Secret}, {name: "extra[0].data.db", value: HIDDEN}]
[{name: args, value: "{--password,HIDDEN,SHOWN}"}, {name: "passwords[0]", value: HIDDEN}]
[{op: add, path: /args/-, value: --token}, {op: add, path: /args/-, value: HIDDEN}, {op: add, path: /a, value: SHOWN}]
{args.0: --password, args.1: HIDDEN, args.2: SHOWN}
[--set, "env[0].name=TOKEN", --set, "env[0].value=HIDDEN", --set, "env[1].value=SHOWN"]
a: "- name: password\n  string: HIDDEN\n"
a: "- op: add\n  path: /spec/password\n  value: HIDDEN\n"
a: "- {op: add, path: /args/-, value: --token}\n- {op: add, path: /args/-, value: HIDDEN}\n"
a: "args:\n- --password\n- HIDDEN\n- --level\n- SHOWN\nmore: ['--token', 'HIDDEN', SHOWN]"
a: helm template --set args[1]=HIDDEN HIDDEN --set args[0]=--password --set args[2]=SHOWN
a: helm template --set env.0.name=TOKEN,env.0.value=HIDDEN,level=SHOWN --set args={--token,HIDDEN} --wait
"""
IN_FILES = r"""
a: CREATE USER SHOWN WITH PASSWORD 'HIDDEN''HIDDEN';
a: create user SHOWN identified by 'HIDDEN';
a: "[OUTPUT]\n    HTTP_User SHOWN\n    HTTP_Passwd HIDDEN"
a: "proxy_set_header X-Api-Key HIDDEN;\nproxy_pass http://SHOWN;"
a: Header Authorization Bearer HIDDEN
a: Password must be SHOWN to log in
a: <server><id>SHOWN</id><password>HIDDEN</password></server>
a: <password><![CDATA[HIDDEN<HIDDEN]]></password>
a: <property><name>db.password</name><value>HIDDEN</value></property>
a: <property name="password" value="HIDDEN"/><user name="SHOWN" password="HIDDEN"/>
a: "registry=SHOWN\n_auth=HIDDEN"
a: machine SHOWN login ci password HIDDEN
a: define('DB_PASSWORD', 'HIDDEN'); define('DB_HOST', 'SHOWN');
a: $config['password'] = 'HIDDEN';
a: "password = \"\"\"\nHIDDEN\n\"\"\""
a: "password: \"HIDDEN\n  HIDDEN\""
a: "password:\nhost: SHOWN\n"
a: "password: # note\n\n  HIDDEN\n"
a: "env:\n- value: HIDDEN\n  name: TOKEN\n"
a: '{"env":[{"value":"HIDDEN","name":"TOKEN"}],"args":["--password","HIDDEN"],"image":"SHOWN"}'
a: '{"kind":"Secret","data":{"a":"HIDDEN"}}'
a: 'echo "{\"password\":\"HIDDEN\"}"'
"""
KINDS = (BY_KEY, BY_FORM, LOGINS, BESIDE_SUSPECT_WORDS, IN_ADDRESSES, IN_COMMANDS, IN_PARAMETERS, IN_FILES)
LINES = [line for kind in KINDS for line in kind.strip().split("\n")]


@pytest.mark.parametrize("text", LINES)
def test_credentials_are_hidden_and_settings_are_shown(text):
    values = read_documents(text, "values")[0].value
    reply = json.dumps(masker.mask(values))
    assert "HIDDEN" not in reply.upper()
    assert reply.upper().count("SHOWN") == text.upper().count("SHOWN")
    stored = json.loads(json.dumps(redactor.spec({"info": values})))
    assert "HIDDEN" not in json.dumps(stored).upper()
    assert redactor.spec(stored) == stored


@pytest.mark.parametrize("digits", [32, 40, 64])
def test_a_hexadecimal_key_is_hidden_unless_its_name_says_what_else_it_is(digits):
    def under(name, value):
        return [{name: value}, {"name": name, "value": value}, f"--{name}", value]

    number = ("9f86d081884c7d65" * 4)[:digits]
    for name in ("datadog", "MAPS", "weather.service"):
        assert masker.mask(under(name, number)) == under(name, MASK)
    names = (
        "checksum md5 digest GIT_SHA commit targetRevision image.tag zoneId uuid configHash app.kubernetes.io/version"
    )
    shown = [under(name, number) for name in names.split()]
    shown += [{"imageTags": {"web": number}}, {"op": "add", "path": "/image/tag", "value": number}]
    shown += [f"image: web:{number}", f"fatal: reference is not a tree: {number[:8] * 5}"]
    assert masker.mask(shown) == shown


def test_a_hexadecimal_key_is_hidden_in_a_file():
    assert masker.mask(f"maps = {'9f86d081' * 4}\nmd5 = {'a1' * 16}") == f"maps = ***\nmd5 = {'a1' * 16}"


def test_numbers_beside_suspect_words_are_shown_only_as_settings():
    shown = {"USE_ID_TOKEN": "1", "secrets": {"httpPort": 80}, "token": {"maxIdle": 30, "refresh": "15m"}}
    assert masker.mask(shown) == shown
    assert masker.mask({"token": {"pin": 30}, "adminPassword": 1}) == {"token": {"pin": MASK}, "adminPassword": MASK}


def test_what_is_stored_has_no_exception_for_settings():
    values = {"tlsKey": "/etc/tls/tls.key", "external-secrets": {"args": ["a"]}, "level": "info"}
    assert masker.mask(values) == values
    assert masker.for_storage().mask(values) == values | {"tlsKey": MASK, "external-secrets": {"args": [MASK]}}


def test_settings_within_settings_are_masked_at_any_depth():
    def nested(password):
        value = ["--password", password]
        for _ in range(50):
            value = [{"name": "a[0]", "value": value}]
        return [value, "a[0]=" * 3000 + "password=" + password]

    assert masker.mask(nested("hunter2")) == nested(MASK)


def test_a_value_that_only_equals_a_password_is_shown():
    values = read_documents("password: postgres\nimage: postgres\n", "values")[0].value
    assert masker.mask(values) == {"password": MASK, "image": "postgres"}


def test_an_operators_own_patterns_have_no_built_in_exceptions():
    custom = Masker([*DEFAULT_SECRET_KEYS, "^vault"], [*DEFAULT_REFERENCE_KEYS, "^demo_"])
    values = {
        "vaultRegion": "a1",
        "vault": {"port": 1, "labels": {"a": "true"}},
        "demoToken": RANDOM,
        "tokenMode": "b1",
    }
    hidden = {"vaultRegion": MASK, "vault": {"port": MASK, "labels": {"a": MASK}}}
    assert custom.mask(values) == values | hidden


def test_the_program_is_found_when_the_arguments_come_from_the_model():
    model = {"command": ["ls"], "args": ["-a", "hunter2"]}
    masked = masker.mask_like(model | {"command": ["redis-cli"]}, model, masker.mask(model))
    assert masked["args"] == ["-a", MASK]


@given(st.text(string.ascii_letters + string.digits + "@/:+=!#?&%", max_size=12))
def test_no_part_of_a_urls_password_is_shown(password):
    password = password.replace("://", "")
    assert masker.mask(f"postgres://app:x{password}x@db/shop") == "postgres://app:***@db/shop"


@given(st.lists(st.sampled_from([*"\"'\\\n <>{[(,;:=@/-\ud800", "password", "curl", "-u", "name", "value", "://"])))
def test_any_text_is_masked_without_an_error(parts):
    text = "".join(parts)
    masked = masker.mask({text: text, "a": parts})[text]
    assert masked == text or MASK in masked
