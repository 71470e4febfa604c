"""What real Helm renders through the gateway: its guesses, random values, secrets, failures and confinement."""

import base64
import json
from dataclasses import replace

import pytest

from gateway.compare.objects import OwnNamespaces
from gateway.compare.rendered import rendered_changes
from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.model.capabilities import Capabilities
from gateway.render.helm.program import Helm, Helms
from gateway.render.programs import BuildLimits
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.runtime.sandbox import Sandbox
from gateway.values.masking import Masker
from tests.lab.git import Symlink
from tests.lab.oidc import LoopbackServer
from tests.render.helm.building import FILES, add_submodules, chart, packed, subchart
from tests.render.manifests.building import Renderer, kustomization, names

ARGO_CD_3_4, ARGO_CD_3_5 = (replace(FILES, argocd_version=version) for version in ("v3.4.3", "v3.5.1"))
PASSWORD = "Zq8vKx31mPw0"


@pytest.fixture
async def with_helms(git, repository, kustomize):
    readers = []

    def renderer(helms, installation=ARGO_CD_3_4):
        readers.append(RenderReader(git, Masker(), renderers=Renderers(kustomize, helms=helms)))
        made = Renderer(readers[-1], repository)
        made.installation = installation
        return made

    yield renderer
    for reader in readers:
        await reader.close()


@pytest.fixture
def render(with_helms, helms):
    return with_helms(helms)


def template(data, kind="ConfigMap", name="web", field="data"):
    lines = "".join(f"  {line}\n" for line in data.splitlines())
    return f"apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n{field}:\n{lines}"


def app_chart(data, values=None, **templates):
    files = {f"app/templates/{name}.yaml": text for name, text in {"web": template(data), **templates}.items()}
    return chart("web", values or "", at="app/") | files


def data_of(manifests, kind="ConfigMap"):
    (item,) = (each for each in manifests.objects if each["kind"] == kind)
    return item["data"]


def changed_fields(earlier, later):
    compared = rendered_changes(earlier, later, OwnNamespaces())
    assert not compared.reasons
    return [(change.kind, field.path) for change in compared.value for field in change.fields]


async def test_a_templates_edit_is_a_change_of_objects(render):
    earlier = await render.manifests(app_chart("memory: 512Mi"))
    later = await render.manifests(app_chart("memory: 16Mi"))
    (change,) = rendered_changes(earlier, later, OwnNamespaces()).value
    assert [(field.path, field.before, field.after) for field in change.fields] == [("data.memory", "512Mi", "16Mi")]


async def test_another_apps_values_in_the_chart_cause_no_render(render):
    first = await render.manifests(app_chart("a: b") | {"app/envs/other.yaml": "a: 1"})
    second = await render.manifests({"app/envs/other.yaml": "a: 2"})
    assert second.packed[0] is first.packed[0]


async def test_a_large_object_that_no_value_changes_is_held_once(render):
    crd = template("\n".join(f"field{number}: text" for number in range(2_000)), "CustomResourceDefinition")
    first = await render.manifests(app_chart("a: '{{ .Values.a }}'", "a: 1", crd=crd))
    second = await render.manifests({"app/values.yaml": "a: 2"})
    assert (data_of(first), data_of(second)) == ({"a": "1"}, {"a": "2"})
    assert [item.kind for item in second.packed if item in first.packed] == ["CustomResourceDefinition"]


async def test_without_helm_the_objects_are_incomplete(with_helms):
    manifests = await with_helms(Helms()).manifests(app_chart("a: b"))
    assert not manifests.objects
    assert "put helm on the PATH" in manifests.reason


@pytest.mark.parametrize("helm_version", [3, 4])
async def test_what_differs_at_each_render_is_no_change_but_its_neighbour_is(with_helms, helms, helm_version):
    render = with_helms(replace(helms, chosen_version=helm_version))
    data = """\
url: "db://app/{{ randAlphaNum 12 }}@{{ .Values.host }}/main"
id: {{ uuidv4 }}
day: {{ now | date "2006-01-02" | quote }}
word: "now {{ "now" }}"
noise: {{ randAscii 30 | quote }}
ca: |
  {{- (genCA "ca" 1).Cert | nindent 4 }}
checksum: {{ include (print $.Template.BasePath "/secret.yaml") . | sha256sum }}"""
    secret = template('config: {{ printf "%s\\nkey=%s" .Values.host (randAlpha 20) | b64enc }}', "Secret")
    job = template("a: b", "Job", "migrate-{{ randAlphaNum 8 | lower }}")
    first = await render.manifests(app_chart(data, "host: one\nunused: 1", secret=secret, job=job))
    second = await render.manifests({"app/values.yaml": "host: one\nunused: 2"})
    third = await render.manifests({"app/values.yaml": "host: two"})
    shown = data_of(first)
    assert (shown["id"], shown["day"], shown["word"]) == ("<generated>", "<generated>", "now now")
    assert "migrate-<generated>" in names(first)
    assert rendered_changes(first, second, OwnNamespaces()).value == []
    assert changed_fields(second, third) == [("ConfigMap", "data.url"), ("Secret", "data.config")]


@pytest.mark.parametrize(
    "text",
    [
        's3://{{ .Values.name }}/backups/{{ now | date "2006-01-02" }}',
        "{{ randAlpha 8 }}.{{ .Values.name }}.example.test",
        "{{ printf `%s %s %s` (randAscii 30) .Values.name (randAscii 30) | quote }}",
    ],
)
async def test_an_edit_right_beside_a_generated_part_is_a_change(render, text):
    earlier = await render.manifests(app_chart(f"text: {text}", "name: first"))
    later = await render.manifests({"app/values.yaml": "name: second"})
    assert changed_fields(earlier, later) == [("ConfigMap", "data.text")]


async def test_objects_with_like_random_names_are_told_apart(render):
    name = "migrate-{{ randAlphaNum 8 | lower }}"
    jobs = {"first": template("a: {{ .Values.a }}", "Job", name), "second": template("a: b", "Job", name)}
    earlier = await render.manifests(app_chart("a: b", "a: one", **jobs))
    assert changed_fields(earlier, await render.manifests({"app/values.yaml": "a: two"})) == [("Job", "data.a")]


async def test_a_salted_hash_may_hide_a_change(render):
    manifests = await render.manifests(app_chart('hash: {{ htpasswd "a" "b" | quote }}'))
    assert "random salt" in manifests.reason


async def test_a_secret_is_masked_as_a_number_with_an_exponent_and_as_a_key(render):
    data = 'pin: "{{ .Values.password }}"\n{{ .Values.apiToken }}: x'
    earlier = await render.manifests(app_chart(data, f"password: 48151623\napiToken: {PASSWORD}"))
    later = await render.manifests({"app/values.yaml": f"password: 48151623\napiToken: {PASSWORD[::-1]}"})
    assert data_of(earlier) == {"pin": "***", "***": "***"}
    (change,) = rendered_changes(earlier, later, OwnNamespaces()).value
    assert [(field.before, field.after) for field in change.fields] == [("***", "***")]
    assert PASSWORD not in change.fields[0].path


async def test_a_values_file_may_define_an_anchor_twice(render):
    files = app_chart("b: '{{ .Values.b }}'", "a: &x 1\nb: &x 2\n")
    files = {path.replace("app/", "app/charts/web/"): content for path, content in files.items()}
    files["app/kustomization.yaml"] = kustomization(helmCharts=[{"name": "web", "valuesInline": {"c": 3}}])
    assert data_of(await render.manifests(files)) == {"b": "2"}


async def test_pinning_a_generated_value_is_a_change(render):
    earlier = await render.manifests(app_chart("seed: {{ .Values.seed | default (randAlpha 9) }}"))
    later = await render.manifests({"app/values.yaml": "seed: fixed"})
    assert changed_fields(earlier, later) == [("ConfigMap", "data.seed")]


GIVEN_SECRETS = {
    "defaults": ({"app/values.yaml": f"db: {{password: {PASSWORD}}}"}, {}),
    "value file": ({"env.yaml": f"db: {{password: {PASSWORD}}}"}, {"valueFiles": ["../env.yaml"]}),
    "inline": ({}, {"values": f"db: {{password: {PASSWORD}}}"}),
    "object": ({}, {"valuesObject": {"db": {"password": PASSWORD}}}),
    "parameter": ({}, {"parameters": [{"name": "db.password", "value": PASSWORD}]}),
    "file parameter": ({"app/word.txt": PASSWORD}, {"fileParameters": [{"name": "db.password", "path": "word.txt"}]}),
    "packed subchart": ({"app/charts/db-1.0.0.tgz": packed("db", chart("db", f"password: {PASSWORD}"))}, {}),
}


@pytest.mark.parametrize(("files", "helm"), GIVEN_SECRETS.values(), ids=GIVEN_SECRETS)
async def test_a_masked_value_stays_masked_wherever_a_template_puts_it(render, files, helm):
    data = """\
plain: {{ .Values.db.password }}
flag: -p{{ .Values.db.password }} --verbose
encoded: {{ printf "app:%s" .Values.db.password | b64enc }}"""
    manifests = await render.manifests(app_chart(data) | files, helm=helm)
    assert data_of(manifests) == {"plain": "***", "flag": "*** --verbose", "encoded": "***"}


@pytest.mark.parametrize(
    "data",
    [
        '{{ fail (printf "weak: %s" .Values.password) }}',
        "{{ printf `{%s: 1}: 2` .Values.password }}",
        "a: *{{ .Values.password }}",
        "a: !!int {{ .Values.password }}",
        '{{ fail (printf "%s%s" (repeat 660 "-") .Values.password) }}',
    ],
)
async def test_a_failure_gives_helms_message_without_the_secret(render, data):
    with pytest.raises(InvalidSourceData, match=r"helm failed: .*web\.yaml") as failure:
        await render.manifests(app_chart(data, f"password: {PASSWORD}"))
    assert PASSWORD[:5] not in str(failure.value)


async def test_a_kustomizations_chart_has_its_secrets_masked_and_its_random_words_replaced(render):
    files = app_chart("plain: {{ .Values.password }}\nword: {{ randAlpha 9 }}", "password: none")
    files = {path.replace("app/", "app/charts/web/"): content for path, content in files.items()}
    files["app/kustomization.yaml"] = kustomization(
        helmCharts=[{"name": "web", "valuesInline": {"password": PASSWORD}}]
    )
    manifests = await render.manifests(files)
    assert (data_of(manifests), manifests.reason) == ({"plain": "***", "word": "<generated>"}, None)


async def test_the_words_of_a_secrets_file_do_not_mask_names_and_images(render):
    config = base64.b64encode(b"host=postgres port=5432 release=shop").decode()
    pod = template("containers: [{name: postgres, image: 'postgres:16'}]", "Pod", "{{ .Release.Name }}", "spec")
    secret = template(f"config: {config}\npassword: {{{{ .Values.password | b64enc }}}}", "Secret")
    manifests = await render.manifests(app_chart("a: b", "password: postgres", pod=pod, secret=secret))
    assert manifests.images == ("postgres:16",)
    assert names(manifests) == ["web", "web", "shop"]
    assert data_of(manifests, "Secret") == {"config": "***", "password": "***"}


async def test_a_crds_description_of_a_password_masks_no_other_description(render):
    fields = "\n".join(f"{key}:\n  description: |-\n    The name of\n    the referent" for key in ("password", "owner"))
    manifests = await render.manifests(app_chart("a: b", crd=template(fields, "CustomResourceDefinition")))
    assert data_of(manifests, "CustomResourceDefinition")["owner"] == {"description": "The name of\nthe referent"}


async def test_a_password_in_a_script_masks_no_other_word_of_it(render):
    data = """script: {{ .Files.Get "run.sh" | quote }}\ncopy: {{ .Files.Get "run.sh" | splitList "=" | last }}"""
    script = f"#!/bin/bash\nset -euo pipefail\nif true; then :; else :; fi\nexport PGPASSWORD={PASSWORD}"
    manifests = await render.manifests(app_chart(data) | {"app/run.sh": script})
    assert data_of(manifests) == {"script": script.replace(PASSWORD, "***"), "copy": "***"}


READS_CLUSTER = """\
version: {{ .Capabilities.KubeVersion.Version }}
monitored: "{{ .Capabilities.APIVersions.Has "monitoring.coreos.com/v1" }}"
"""


async def test_a_guess_about_the_cluster_is_reported_only_if_the_chart_reads_it(render):
    assert (await render.manifests(app_chart("a: b"))).complete
    guessed = await render.manifests(app_chart(READS_CLUSTER))
    assert "the cluster's version" in guessed.reason
    assert "the cluster's APIs" in guessed.reason
    half = await render.manifests({}, helm={"kubeVersion": "1.30.2"})
    assert data_of(half)["version"] == "v1.30.2"
    assert "the cluster's version" not in half.reason


async def test_the_clusters_version_and_apis_reach_the_chart(render):
    known = Capabilities("1.31.4", ("monitoring.coreos.com/v1",))
    render.installation = replace(ARGO_CD_3_4, plane="discovered", capabilities={"": known})
    manifests = await render.manifests(app_chart(READS_CLUSTER))
    assert (data_of(manifests), manifests.reason) == ({"version": "v1.31.4", "monitored": "true"}, None)


async def test_a_chart_that_is_given_no_namespace_is_in_doubt_if_it_reads_it(render):
    files = app_chart("in: {{ .Release.Namespace }}")
    files = {path.replace("app/", "app/charts/web/"): content for path, content in files.items()}
    manifests = await render.manifests(files | {"app/kustomization.yaml": kustomization(helmCharts=[{"name": "web"}])})
    assert data_of(manifests) == {"in": "default"}
    assert "may be Argo CD's own" in manifests.reason


async def test_a_failure_that_a_guess_may_have_caused_is_no_error(render):
    data = '{{ if not (.Capabilities.APIVersions.Has "a/v1") }}{{ fail "install the CRD" }}{{ end }}'
    manifests = await render.manifests(app_chart(data))
    assert "install the CRD" in manifests.reason
    assert "the cluster's APIs" in manifests.reason


TWO_DOCUMENTS = {"values": "replicas: one\n---\nreplicas: two\n"}


@pytest.mark.parametrize(
    ("installation", "installed", "replicas", "reason"),
    [
        (ARGO_CD_3_4, (0, 1), "one", None),
        (ARGO_CD_3_5, (0, 1), "two", None),
        (ARGO_CD_3_5, (0,), "one", "Argo CD runs Helm 4 and the gateway has Helm 3"),
        (ARGO_CD_3_4, (1,), "two", "Argo CD runs Helm 3 and the gateway has Helm 4"),
        (FILES, (0, 1), "one", "Argo CD's release is not known"),
        (FILES, (1,), "two", "Argo CD's release is not known"),
    ],
)
async def test_the_helm_is_the_one_that_argo_cd_ships(with_helms, helms, installation, installed, replicas, reason):
    render = with_helms(Helms(tuple(helms.programs[each] for each in installed)), installation)
    manifests = await render.manifests(app_chart("replicas: {{ .Values.replicas }}"), helm=TWO_DOCUMENTS)
    assert data_of(manifests) == {"replicas": replicas}
    assert reason in manifests.reason if reason else manifests.complete
    assert (await render.manifests({}, helm={"values": "replicas: one"})).complete


async def test_an_unknown_release_does_not_matter_if_both_helms_agree(with_helms, helms):
    assert (await with_helms(helms, FILES).manifests(app_chart("a: b", "unused: null"))).complete


async def test_a_schema_is_validated_unless_the_app_skips_it(render):
    schema = {"properties": {"size": {"$ref": "#/definitions/size"}}, "definitions": {"size": {"type": "integer"}}}
    files = app_chart("a: b", "size: large") | {"app/values.schema.json": json.dumps(schema)}
    with pytest.raises(InvalidSourceData, match="size"):
        await render.manifests(files)
    assert (await render.manifests({}, helm={"skipSchemaValidation": True})).complete


class Listener(LoopbackServer):
    def __init__(self):
        self.asked = []

    def answer(self, method, target, headers, body):
        self.asked.append(target)
        return 200, {}, {}


@pytest.mark.parametrize("helm_version", [3, 4])
async def test_without_the_sandbox_helm_still_reaches_no_server_or_file(with_helms, helms, tmp_path, helm_version):
    unconfined = tuple(replace(each, sandbox=Sandbox(False, False)) for each in helms.programs)
    render = with_helms(Helms(unconfined, helm_version))
    outside = tmp_path / "outside.txt"
    outside.write_text("from outside")
    with Listener() as listener:
        for schema in ({"$ref": listener.url}, {"$schema": listener.url}, {"allOf": [{"$ref": outside.as_uri()}]}):
            for folder in ("app/", "app/charts/db/"):
                files = app_chart("a: '{{ .Values.a }}'") | subchart("db", at="app/")
                empty = dict.fromkeys(("app/values.schema.json", "app/charts/db/values.schema.json"), "{}")
                manifests = await render.manifests(files | empty | {f"{folder}values.schema.json": json.dumps(schema)})
                assert names(manifests) == ["web"]
        for helm in ({"valueFiles": [listener.url]}, {"releaseName": '{{ getHostByName "localhost" }}'}):
            manifests = await render.manifests({}, helm=helm)
            assert (manifests.objects, manifests.complete) == ((), False)
        for name in (f"a={outside},b", f"a={listener.url},b"):
            with pytest.raises(InvalidSourceData, match="holds = or a comma"):
                await render.manifests({}, helm={"fileParameters": [{"name": name, "path": "values.yaml"}]})
        with pytest.raises(InvalidSourceData):
            await render.manifests({"app/templates/link.yaml": Symlink(str(outside))})
        assert listener.asked == []


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ("{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}", SourceUnavailable, "did not finish"),
        ('a: {{ len (repeat 900000000 "a") }}', InvalidSourceData, "MB of memory"),
        ('{{ define "x" }}{{ include "x" . }}{{ end }}{{ include "x" . }}', InvalidSourceData, "helm failed"),
    ],
)
async def test_an_endless_template_is_stopped(with_helms, helms, data, error, message):
    seconds = 2 if error is SourceUnavailable else 20
    render = with_helms(Helms((Helm(helms.programs[0].path, BuildLimits(seconds=seconds)),)))
    with pytest.raises(error, match=message):
        await render.manifests(app_chart(data))


async def test_a_loop_of_symlinks_is_an_error(render):
    with pytest.raises(InvalidSourceData, match="loop"):
        await render.manifests(app_chart("a: b") | {"app/templates/again": Symlink(".")})


async def test_a_chart_with_an_unread_part_is_not_rendered(render, repository):
    dependency = {"name": "db", "repository": "https://charts.example.test"}
    manifests = await render.manifests(app_chart("a: b") | chart("web", "", [dependency], "app/"))
    assert not manifests.objects
    assert "dependency db" in manifests.reason
    add_submodules(repository, {"app/templates/shared": "1" * 40})
    manifests = await render.manifests(chart("web", "", at="app/"))
    assert not manifests.objects
    assert "submodule" in manifests.reason
