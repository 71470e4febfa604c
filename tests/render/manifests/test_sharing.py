"""What apps of one chart share, what is rendered only once, and the bounds on the objects that are held."""

import json
import random

import pytest

from gateway.errors import LimitExceeded
from gateway.render import reader
from gateway.render.helm.program import Helm
from gateway.render.manifests import builds
from gateway.render.manifests.plans import Build
from gateway.render.manifests.records import Manifests, PackedObject
from gateway.render.manifests.results import ResultCache
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.values.masking import Masker
from tests.render.helm.building import chart
from tests.render.manifests.building import Renderer, config_map

PASSWORD = "Zq8vKx31mRt0"
PADDING = "".join(f"  field{number}: text\n" for number in range(2_000))


@pytest.fixture
async def render(git, repository, helms):
    made = Renderer(RenderReader(git, Masker(), renderers=Renderers(helms=helms)), repository)
    yield made
    await made.reader.close()


@pytest.fixture
def runs(monkeypatch):
    """The arguments of each run of Helm."""
    seen, template = [], Helm.template

    def counted(self, arguments, *rest):
        seen.append(arguments)
        return template(self, arguments, *rest)

    monkeypatch.setattr(Helm, "template", counted)
    return seen


def app_chart(data, values=""):
    template = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: web}}\ndata:\n  {data}\n"
    return chart("web", values, at="app/") | {"app/templates/web.yaml": template}


async def data_of(render, files, **source):
    return (await render.manifests(files, **source)).objects[0]["data"]


async def test_a_chart_is_rendered_once_unless_it_calls_its_random_function(render, runs):
    data = '{{/* for now */}}word: {{ if .Values.fixed }}"fixed }}"{{ else }}{{ randAlpha 9 }}{{ end }}'
    assert await data_of(render, app_chart(data, "fixed: true")) == {"word": "fixed }}"}
    assert len(runs) == 1
    assert await data_of(render, {}, helm={"values": "fixed: false"}) == {"word": "<generated>"}
    assert await data_of(render, {}, helm={"values": "fixed: yes"}) == {"word": "fixed }}"}


@pytest.mark.parametrize(
    ("data", "defaults", "own"),
    [
        ("word: {{ tpl .Values.word . }}", "word: '{{ randAlpha 9 }}'", ""),
        ("word: {{ tpl .Values.word . }}{{ if false }}{{ now }}{{ end }}", "", "word: '{{ randAlpha 9 }}'"),
        ("word: {{ tpl `{{ randAlpha 9 }}` . }}", "", ""),
        ("word: {{ 9 | randAlpha }}", "", ""),
    ],
)
async def test_a_random_word_is_found_however_it_is_called(render, data, defaults, own):
    assert await data_of(render, app_chart(data, defaults), helm={"values": own}) == {"word": "<generated>"}


@pytest.mark.parametrize("copy", ["a: {{ $word }}", "{{ $word }}: a", "a: {{ b64enc $word }}"])
async def test_a_shared_object_is_masked_for_the_app_whose_secret_it_holds(render, copy):
    files = app_chart("{{ $word := .Values.word | default .Values.password }}" + f"{copy}\n{PADDING}")
    shown = await data_of(render, files, helm={"values": f"word: {PASSWORD}"})
    masked = await data_of(render, {}, helm={"values": f"password: {PASSWORD}"})
    assert ("***" in shown.values(), "***" in masked.values()) == (False, True)


@pytest.mark.parametrize("case", ["upper", "lower", "title", "upper | b64enc"])
@pytest.mark.parametrize("password", ["zQ8vKx31mPw0", "web Name"])
async def test_a_secret_stays_masked_in_another_case(render, case, password):
    data = f"copy: {{{{ .Values.password | {case} }}}}\n  other: {{{{ upper .Values.other }}}}"
    files = app_chart(data, f"password: {password}\nother: Name")
    assert await data_of(render, files) == {"copy": "***", "other": "NAME"}


async def test_the_plain_words_of_a_masked_text_mask_nothing_else(render):
    hidden = "user: $SEARCH_USERNAME in GROUPING_KEY= of svc.internal\npassword:\n  - hunter2\n"
    config = json.dumps({"hook": hidden, "other": "url is http://db.svc.internal"})
    data = 'name: SEARCH_USERNAME GROUPING_KEY=\n  {{- .Files.Get "config.yaml" | fromYaml | toYaml | nindent 2 }}'
    assert await data_of(render, app_chart(data) | {"app/config.yaml": config}) == {
        "name": "SEARCH_USERNAME GROUPING_KEY=",
        "hook": "***",
        "other": "url is http://db.svc.internal",
    }


async def test_another_value_file_in_the_chart_does_not_make_a_secret_plain(render):
    files = app_chart('a: {{ .Values.password }}{{ .Files.Get "none" }}', f"password: {PASSWORD}")
    assert await data_of(render, files | {"app/other.yaml": f"word: {PASSWORD}"}) == {"a": "***"}


async def test_a_masked_name_that_is_shown_with_hyphens_masks_nothing(render):
    files = app_chart("account-api: {{ first .Values.secrets.db }}", "secrets: {db: [account_api]}")
    assert await data_of(render, files) == {"account-api": "account_api"}


async def test_only_a_commit_that_changes_an_input_is_planned(render, monkeypatch):
    planned, plan = set(), reader.plan_manifests
    monkeypatch.setattr(reader, "plan_manifests", lambda files, request: planned.add(request) or plan(files, request))
    helm = {"valueFiles": ["/env.yaml"], "ignoreMissingValueFiles": True}
    steps = [
        (app_chart("a: {{ .Values.a }}", "a: one"), "one", 1),
        ({"README.md": "first"}, "one", 1),
        ({"README.md": "second"}, "one", 1),
        ({"env.yaml": "a: two"}, "two", 2),
        ({"README.md": "third"}, "two", 2),
        ({"app/.argocd-source.yaml": "helm: {parameters: [{name: a, value: three}]}"}, "three", 3),
    ]
    for files, value, times_planned in steps:
        assert (await data_of(render, files, helm=helm), len(planned)) == ({"a": value}, times_planned)


async def test_an_app_that_reads_its_revision_is_rendered_at_each_commit(render):
    helm = {"parameters": [{"name": "a", "value": "at-$ARGOCD_APP_REVISION_SHORT"}]}
    first = await data_of(render, app_chart("a: {{ .Values.a }}"), helm=helm)
    assert await data_of(render, {"README.md": "text"}, helm=helm) != first


async def test_builds_past_the_limit_on_held_objects_are_refused(render, monkeypatch):
    monkeypatch.setattr(builds, "MAX_HELD_BYTES", 1 << 20)
    chance = random.Random(0)
    files = {f"{number}/a.yaml": config_map("a", text=f"x {chance.randbytes(60_000).hex()}") for number in range(16)}
    requests = [render.request(files if number == 0 else {}, path=str(number)) for number in range(16)]
    results = await render.reader.get_manifests(requests)
    assert isinstance(results[0], Manifests)
    assert isinstance(results[-1], LimitExceeded)
    assert "over the limit of 1 MB, compressed. Ask for fewer" in str(results[-1])
    assert isinstance((await render.reader.get_manifests(requests[-1:]))[0], Manifests)


def packed(chance, length):
    item = {"kind": "ConfigMap", "data": chance.randbytes(length).hex()}
    return PackedObject.of(item, item)


@pytest.mark.parametrize("seed", range(3))
def test_the_cache_counts_a_shared_object_once_for_as_long_as_any_result_has_it(seed):
    chance, cache = random.Random(seed), ResultCache(300_000)
    large = [packed(chance, 25_000) for _ in range(4)]
    for number in range(400):
        build = Build(None, b"%d" % number, None, {}, None, frozenset(), 0)
        cache[build] = Manifests((packed(chance, chance.randrange(500)), large[number // 100]))
        held = {item for result in cache.values() for item in result.packed}
        assert sum(item.packed_size for item in held) <= cache.maxsize
    assert len(cache) > 50
