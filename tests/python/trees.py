"""Random trees, and what the tests do with any tree."""

import collections

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import DTYPES

shapes = st.lists(st.sampled_from([3, 2, 1, 4, 5, 2, 3, 0]), max_size=3).map(tuple)
numbers = st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.complex_numbers()
arrays = st.builds(
    lambda x, order: np.array(x, order=order),
    hnp.arrays(st.sampled_from(DTYPES), shapes),
    st.sampled_from("CF"),
)


def trees_of(leaves):
    def containers(nodes, least=0):
        keys = st.text(max_size=3) | st.integers(-2, 2)
        maps, lists = st.dictionaries(keys, nodes, min_size=least), st.lists(nodes, min_size=least)
        return maps | maps.map(collections.OrderedDict) | lists | lists.map(tuple)

    return containers(st.recursive(leaves, containers, max_leaves=3), 3)


def map_leaves(change, *trees):
    first = trees[0]
    if isinstance(first, dict):
        return type(first)((key, map_leaves(change, *(tree[key] for tree in trees))) for key in first)
    if isinstance(first, (list, tuple)):
        return type(first)(map_leaves(change, *items) for items in zip(*trees, strict=True))
    return change(*trees)


def assert_same_tree(found, expected):
    """Classes and the order of keys count, but any array may stand for NumPy's."""
    if isinstance(expected, np.ndarray):
        assert hasattr(found, "shape")
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
        return
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, (list, tuple)):
        for pair in zip(found, expected, strict=True):
            assert_same_tree(*pair)
    else:
        assert repr(found) == repr(expected)
