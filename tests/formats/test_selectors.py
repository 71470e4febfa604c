import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.formats.selectors import parse_selector, read_selector

LABELS = {"tier": "gold", "example.test/rank": "7", "empty": ""}
HOLD = ["", " ", "tier", "!team", "tier=gold", " tier == gold ", "team!=a", "empty=", "tier in (a, gold),!team"]
HOLD += ["team notin (a)", "empty in ()", "example.test/rank>6", "example.test/rank<10"]
FAIL = ["team", "!empty", "tier=Gold", "tier!=gold", "team=", "tier notin (gold)", "tier,team", "tier>1", "team<1"]
FAIL += ["example.test/rank>7"]


@pytest.mark.parametrize("text", HOLD + FAIL)
def test_the_text_form(text):
    assert parse_selector(text).matches(LABELS) is (text in HOLD)


@pytest.mark.parametrize(
    "text", [",", "a,", "=b", "a=b=c", "a b", "a in b", "a in (b", "a in (b c)", "a>x", "é", "a" * 64]
)
def test_bad_text_is_refused(text):
    with pytest.raises(ValueError, match=r"at character|not a label value"):
        parse_selector(text)


@pytest.mark.parametrize(
    "expression", [{"operator": "Gt"}, {"operator": "In"}, {"operator": "Exists", "values": ["a"]}]
)
def test_bad_expressions_are_refused(expression):
    with pytest.raises(ValueError, match="operator"):
        read_selector({"matchExpressions": [{"key": "tier", **expression}]})


words = st.sampled_from(["a", "in", "notin", "b-1.c"])
FORMS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


@given(st.lists(st.tuples(words, st.sampled_from(list(FORMS)), st.lists(words, min_size=1, max_size=3)), max_size=4))
def test_both_forms_read_alike(terms):
    text = " , ".join(FORMS[operator].format(key, ", ".join(values)) for key, operator, values in terms)
    expressions = [
        {"key": key, "operator": operator, "values": values if operator.endswith("In") else []}
        for key, operator, values in terms
    ]
    assert parse_selector(text) == read_selector({"matchExpressions": expressions})
