"""Input that loops or explodes is stopped, with its cause, and its neighbours are spared."""

import pytest

from gateway.errors import GatewayError, InvalidSourceData, LimitExceeded
from tests.app_sets.sets import app, files, listed, matrix, spec

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
EXPLOSIONS = [
    "{{ range until 2000000000 }}{{ end }}",
    "{{ range 2000000000 }}{{ end }}",
    "{{ range until 999 }}{{ range until 999 }}{{ range until 999 }}{{ end }}{{ end }}{{ end }}",
    "{{ untilStep 0 9000000000 2 }}",
    "{{ seq 9000000000 }}",
    '{{ repeat 9000000000 "x" }}',
    '{{ nindent 9000000000 "x" }}',
    '{{ indent 9000 (repeat 900000 "\\n") }}',
    '{{ printf "%9000000000s" "x" }}',
    '{{ printf "%.9000000000f" 1.0 }}',
    '{{ printf "%*s" 9000000000 "x" }}',
    '{{ printf "%90000s" (until 50000) }}',
    '{{ printf (repeat 9000 "%[1]s") (repeat 90000 "x") }}',
    '{{ $s := repeat 90000 "x" }}{{ replace "" $s $s }}',
    '{{ $s := repeat 90000 "x" }}{{ regexReplaceAll "x" $s $s }}',
    '{{ regexReplaceAll "(.*)" (repeat 90000 "x") (repeat 40000 "$1") }}',
    '{{ regexFindAll "(x{1,900})*y|x" (repeat 90000 "x") -1 }}',
    '{{ join (repeat 90000 "x") (until 30000) }}',
    '{{ wrapWith 1 (repeat 90000 "x") (repeat 90000 "x") }}',
    r'{{ range 9000 }}{{ regexMatch `(\pL{999}x){1}` "x" }}{{ end }}',
    "{{ $l := list 1 }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}{{ $_ := dict $l 1 }}",
    "{{ uniq (until 30000) }}",
    '{{ $s := "x" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}',
    "{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}",
    "{{ $l := list 1 }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}{{ $l }}",
    '{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ toJson $d }}',
    "{{ $l := list }}{{ range 5000 }}{{ $l = list $l }}{{ end }}{{ $l }}",
    '{{ range 9000 }}{{ snakecase (repeat 9000 "aB") }}{{ end }}',
    '{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}',
    '{{ define "t" }}{{ with . }}{{ template "t" (rest .) }}{{ template "t" (rest .) }}{{ end }}{{ end }}'
    '{{ template "t" (until 40) }}',
]


@pytest.mark.parametrize("explosion", EXPLOSIONS)
async def test_an_exploding_template_costs_one_app(evaluate, explosion):
    definition, _, rest = explosion.rpartition('{{ end }}{{ template "t"')
    before, body = (f"{definition}{{{{ end }}}}", f'{{{{ template "t"{rest}') if definition else ("", explosion)
    name = before + "{{ .id }}{{ if .bad }}" + body + "{{ end }}"
    evaluation = await evaluate(spec(name, listed({"id": "a", "bad": True}, {"id": "b"})))
    error = evaluation.values_for(app("a"))
    assert isinstance(error, LimitExceeded)
    assert "metadata.name" in str(error)
    assert evaluation.values_for(app("b")).complete


async def test_endless_recursion_on_many_rows_is_given_up_early(evaluate):
    name = '{{ define "t" }}{{ template "t" }}{{ end }}{{ if .bad }}{{ template "t" }}{{ end }}{{ .id }}'
    rows = [{"id": "first"}, *({"id": n, "bad": True} for n in range(600)), {"id": "last"}]
    evaluation = await evaluate(spec(name, listed(*rows)))
    assert evaluation.values_for(app("first")).complete
    assert isinstance(evaluation.values_for(app("last")), LimitExceeded)


async def test_a_regex_cannot_backtrack(evaluate):
    name = '{{ regexMatch "^(a+)+$" (print (repeat 100 "a") "!") }}'
    assert (await evaluate(spec(name, listed({"k": 1})))).names() == {"false"}


@pytest.mark.parametrize("steps", [2_000, 100_000])
async def test_many_rows_cannot_each_stay_just_under_the_limit(evaluate, steps):
    heavy = listed(*({"id": f"heavy-{n}", "n": steps} for n in range(3_000)))
    evaluation = await evaluate(spec("{{ range int .n }}{{ end }}{{ .id }}", heavy, listed({"id": "light"})))
    assert evaluation.values_for(app("heavy-0")).complete
    assert isinstance(evaluation.values_for(app("heavy-2999")), LimitExceeded)
    assert evaluation.values_for(app("light")).complete


@pytest.mark.parametrize("call", ['env "HOME"', 'expandenv "$HOME"', 'getHostByName "localhost"', ".id.format"])
async def test_templates_reach_nothing_outside_their_parameters(evaluate, call):
    evaluation = await evaluate(spec("{{ " + call + " }}", listed({"id": "a"})))
    assert isinstance(evaluation.values_for(app("a")), InvalidSourceData)


def numbered(key, count, text="{}"):
    return listed(*({key: text.replace("{}", str(n), 1)} for n in range(count)))


@pytest.mark.parametrize(
    "generator",
    [
        matrix(numbered("a", 400), numbered("b", 251)),
        matrix(numbered("a", 400), numbered("b", 251, "{}-{{ .a }}")),
        matrix(matrix(numbered("a", 300), numbered("b", 300)), numbered("c", 2)),
        matrix(numbered("c", 2), matrix(numbered("a", 300), numbered("b", 300))),
    ],
)
async def test_a_matrix_past_the_limit_costs_only_its_own_apps(evaluate, generator):
    evaluation = await evaluate(spec("{{ .a }}", generator, listed({"a": "spared"})))
    assert "more than 100,000 rows" in str(evaluation.values_for(app("1")))
    assert evaluation.values_for(app("spared")).complete


async def test_large_honest_rows_are_not_mistaken_for_an_explosion(evaluate):
    settings = {f"key-{n}": {"value": n, "enabled": True} for n in range(100)}
    rows = listed(*({"id": str(n), "settings": settings} for n in range(600)))
    evaluation = await evaluate(spec("{{ .id }}-{{ toJson .settings | sha256sum | trunc 4 }}", rows))
    assert len(evaluation.names()) == 600


async def test_a_bomb_or_a_huge_file_costs_only_its_own_app(evaluate, repository):
    repository.commit("Files", {"bomb": ALIAS_BOMB, "huge": "k: " + "x" * 4_200_000, "fine": "a: &a 1\nb: *a\n"})
    evaluation = await evaluate(spec("{{ .path.filename }}", files(repository.url, "*")))
    assert evaluation.values_for(app("fine")).values["b"] == 1
    assert "aliases expand" in str(evaluation.values_for(app("bomb")))
    assert "4 MB" in str(evaluation.values_for(app("huge")))


@pytest.mark.parametrize(
    "change",
    [
        {"generators": [listed(elementsYaml=ALIAS_BOMB)]},
        {"templatePatch": "metadata: {}\n" + ALIAS_BOMB},
        {"templatePatch": "{{ fromYaml .bomb }}"},
    ],
)
@pytest.mark.slow
async def test_a_bomb_in_the_spec_is_an_error(evaluate, change):
    evaluation = await evaluate(spec("{{ .id }}", listed({"id": "a", "bomb": ALIAS_BOMB})) | change)
    error = evaluation.values_for(app("a"))
    assert isinstance(error, GatewayError)
    assert "aliases expand" in str(error)
