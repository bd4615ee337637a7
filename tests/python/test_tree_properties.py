"""Any tree that Hypothesis can think of goes there and back, and reduces as NumPy does leaf by leaf, by every route."""

import functools
import os

import gpuferry
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ON_REAL_GPU, Placed, python, round_trip
from trees import arrays, assert_same_tree, map_leaves, numbers, trees_of

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)


def placed(tree, random, route):
    """With a route, most arrays lie on the GPU."""

    def place(leaf):
        is_moved = route and isinstance(leaf, np.ndarray) and random.random() < 0.8
        return Placed(leaf, "cuda") if is_moved else leaf

    return map_leaves(place, tree)


def shuffled(tree, random):
    if isinstance(tree, dict):
        return {key: shuffled(tree[key], random) for key in random.sample(list(tree), len(tree))}
    return [shuffled(item, random) for item in tree] if isinstance(tree, (list, tuple)) else tree


def another(leaf, generator):
    """Of the same type and shape, and small enough that no number wraps."""
    if leaf is None or isinstance(leaf, str):
        return leaf
    own = np.asarray(leaf)
    new = generator.uniform(0, 100, own.shape) + (
        1j * generator.random(own.shape) if own.dtype.kind == "c" else 0
    )
    new = np.array(new > 50 if own.dtype.kind == "b" else new, own.dtype, order=generator.choice(["C", "F"]))
    if own.dtype.kind == "f":
        new[generator.random(own.shape) < 0.2] = np.nan
    return new if isinstance(leaf, np.ndarray) else new.item()


def fold(op, weights, *leaves):
    """NumPy's, with the types that the manual gives."""
    if leaves[0] is None or isinstance(leaves[0], str):
        return leaves[0]
    dtype, is_sum = np.asarray(leaves[0]).dtype, op.endswith("sum")
    dtype = np.dtype("float64") if is_sum and dtype.kind == "b" else dtype
    is_rounded = dtype.kind in "biu" and (op.endswith("mean") or weights is not None)
    parts = [
        np.array(leaf, "float64" if is_rounded else "float32" if dtype == "float16" else dtype)
        for leaf in leaves
    ]
    if op == "max":
        result = np.array(functools.reduce(np.maximum, parts))
    else:
        kept = [~np.isnan(part) | (not op.startswith("nan")) for part in parts]
        scales = [parts[0].real.dtype.type(weight) for weight in weights or [1] * len(parts)]
        terms = [np.where(own, part * scale, 0) for own, part, scale in zip(kept, parts, scales, strict=True)]
        result = np.array(functools.reduce(np.add, terms))
        for half in () if is_sum else (result.real, result.imag) if dtype.kind == "c" else (result,):
            half /= sum(own * scale for own, scale in zip(kept, scales, strict=True))
    if is_rounded and not isinstance(leaves[0], np.ndarray):
        return result.item()
    if is_rounded:
        result = np.rint(result)
    return np.array(result, dtype) if isinstance(leaves[0], np.ndarray) else np.array(result, dtype).item()


def check_round_trips(route, device):
    @seeded
    @given(trees_of(arrays | arrays | numbers | st.text() | st.none()), st.randoms(use_true_random=True))
    def check(tree, random):
        key = gpuferry.export_array(placed(tree, random, route))
        for keywords in ({"device": device}, {"to": "numpy"}, {"copy": False, "device": device}):
            assert_same_tree(gpuferry.import_array(key, **keywords), tree)
        blank = map_leaves(lambda leaf: np.zeros_like(leaf) if isinstance(leaf, np.ndarray) else None, tree)
        out = [placed(blank, random, route)]
        round_trip([shuffled(gpuferry.import_array(key, release=True), random)], out=out)
        assert_same_tree(
            map_leaves(lambda leaf: leaf.download() if isinstance(leaf, Placed) else leaf, out), [tree]
        )

    check()


def check_folds(route, device):
    """Gives the routes that were taken."""
    taken = set()

    def lay_alike(leaf):
        """Additions that lie alike share a partial, and so are folded from left to right."""
        return Placed(leaf.copy("C"), "cuda" if route else "cpu") if isinstance(leaf, np.ndarray) else leaf

    @seeded
    @given(st.data(), st.integers(1, 4), st.randoms(use_true_random=True))
    def check(data, count, random):
        op = data.draw(st.sampled_from(["sum", "mean", "nansum", "nanmean", "max"]))
        leaves = arrays | arrays | st.sampled_from([0, 0.0, True, 1j, "text", None])
        tree = data.draw(trees_of(leaves.filter(lambda leaf: op != "max" or not np.iscomplexobj(leaf))))
        is_weighted = op.endswith("mean") and data.draw(st.booleans())
        weights = [random.choice([0.5, 1, 3]) for _ in range(count)] if is_weighted else None
        generator = np.random.default_rng(random.getrandbits(32))
        parts = [map_leaves(lambda leaf: another(leaf, generator), tree) for _ in range(count)]
        with np.errstate(all="ignore"):
            expected = map_leaves(functools.partial(fold, op, weights), *parts)
        mixed = [parts[0], *(shuffled(part, random) for part in parts[1:])]
        keys = [gpuferry.export_array(placed(part, random, route)) for part in mixed]
        found = gpuferry.reduce(op, keys, weights=weights, device=device, release=True)
        taken.update(gpuferry.last_routes())
        assert_same_tree(found, expected)

        total = gpuferry.new_total(op)
        for at, part in enumerate(parts):
            gpuferry.accumulate(total, map_leaves(lay_alike, part), weight=weights and weights[at])
        assert_same_tree(gpuferry.collect(total, count, device=device, release=True), expected)

    check()
    return taken


@pytest.mark.parametrize("route", [None, "host", "mapped", "staged"])
def test_random_trees_arrive_and_fold_as_numpy_does(route, monkeypatch):
    if route:
        monkeypatch.setenv("GPUFERRY_ROUTES", route)
    check_round_trips(route, None)
    assert (route or "host") in check_folds(route, None)


@pytest.mark.skipif(ON_REAL_GPU, reason="needs two simulated GPUs")
def test_random_trees_cross_between_peers():
    code = """
        from test_tree_properties import check_folds, check_round_trips
        check_round_trips("peer", 1)
        print("peer" in check_folds("peer", 1))
    """
    space = os.environ["GPUFERRY_SPACE"] + "-peers"
    assert (
        python(code, GPUFERRY_SIM_PEER="all", GPUFERRY_ROUTES="mapped,peer", GPUFERRY_SPACE=space) == "True"
    )
