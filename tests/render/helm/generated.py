"""Hypothesis strategies for the values and imports of a chart and its subcharts."""

from hypothesis import strategies as st

keys = st.sampled_from(["a", "b", "global"])
trees = st.recursive(st.sampled_from([None, 1, "x", True, False, [0]]), lambda inner: st.dictionaries(keys, inner))
maps = st.dictionaries(keys, trees | st.dictionaries(keys, st.dictionaries(keys, trees)))
middle_values = st.builds(dict.__or__, maps, st.dictionaries(st.just("leaf"), maps))
top_values = st.builds(dict.__or__, maps, st.dictionaries(st.sampled_from(["one", "two"]), middle_values))
imports = st.lists(st.fixed_dictionaries({"child": keys, "parent": st.sampled_from(["a", "b.a", "."])}), max_size=2)
