"""Element (i,j,k) stays element (i,j,k) between Python, C++ and MATLAB, for which Octave stands in."""

import os
from pathlib import Path

import gpuferry
import numpy as np
import pytest
from support import ON_REAL_GPU, Placed, assert_same, digits, framework, run
from trees import assert_same_tree, map_leaves

PEER = Path(os.environ["GPUFERRY_TEST_BUILD"], "tests", "python", "python_peer")
KIT = Path(os.environ["GPUFERRY_TEST_MATLAB"])
DIGITS = "[i, j, k] = ndgrid(1:2, 1:3, 1:4); digits = single(100 * i + 10 * j + k);"


def octave(code):
    """Runs M code, with the stand-in for gpuArray over this run's driver."""
    run(
        *["octave-cli", "--norc", "--quiet", "--no-history", "--eval", f"addPackage; {DIGITS} {code}"],
        OCTAVE_PATH=f"{KIT}/support:{KIT}/octave:{KIT}/mxgpu",
        LD_LIBRARY_PATH=":".join(filter(None, [f"{KIT}/mxgpu", os.environ.get("LD_LIBRARY_PATH")])),
        GPUFERRY_TEST_PACKAGE=f"{KIT}/gpu package/gpuferry",
    )


@pytest.mark.parametrize("order", ["row", "column"])
def test_cpp_and_python_agree(order):
    run(PEER, "export", order, "cpp")
    assert_same(gpuferry.import_array("cpp"), digits())
    for own in "CF":
        gpuferry.export_array(np.array(digits(), order=own), "python")
        run(PEER, "check", order, "python")


def test_matlab_cpp_and_python_combine():
    run(PEER, "export", "row", "cpp")
    gpuferry.export_array(Placed(np.repeat(digits(), 2, 1), "cuda", lambda x: x[:, ::2]), "python")
    gpuferry.accumulate(gpuferry.new_total("sum", "total"), digits())
    octave("""
        assert(gather(gpuferry.importArray('python')), digits);
        gpuferry.exportArray(gpuArray(digits), 'Name', 'matlab');
        gpuferry.exportArray([1; 2; 3], 'Name', 'column');
        assert(gather(gpuferry.sum({'matlab', 'python', 'cpp'})), 3 * digits);
        assert(gather(gpuferry.cat(2, {'cpp', 'matlab'})), [digits, digits]);
        gpuferry.accumulate('total', gpuArray(digits));
    """)
    run(PEER, "check", "row", "matlab")
    assert_same(gpuferry.import_array("matlab"), digits())
    assert_same(gpuferry.sum(["matlab", "cpp", "python"]), 3 * digits())
    assert_same(gpuferry.collect("total", 2), 2 * digits())
    assert_same(gpuferry.sum([gpuferry.export_array(np.ones(3)), "column"]), np.array([2.0, 3, 4]))


def through_pytorch(result):
    """The tensor, the same in row-major order, and its values."""
    tensor = framework("torch").from_dlpack(result)
    assert tensor.is_cuda
    return tensor, tensor.contiguous(), tensor.cpu()


def through_a_stand_in(result):
    """PyTorch can't run on the simulated driver."""
    assert result.device == "cuda:0"
    return result, Placed(np.ascontiguousarray(result), "cuda"), result


def test_a_gpuarray_goes_to_pytorch_and_back():
    through = through_pytorch if ON_REAL_GPU else through_a_stand_in
    large = "large = reshape(single(1:130 * 65 * 70), 130, 65, 70);"
    octave(f"""{large}
        gpuferry.exportArray(gpuArray(digits), 'Name', 'digits');
        gpuferry.exportArray(gpuArray(large), 'Name', 'large');
    """)
    counted = np.arange(1, 130 * 65 * 70 + 1, dtype="float32").reshape((130, 65, 70), order="F")
    for name, expected in (("digits", digits()), ("large", counted)):
        tensor, rows, found = through(gpuferry.import_array(name, release=True))
        assert_same(found, expected)
        gpuferry.export_array(tensor, name)
        gpuferry.export_array(rows, name + "/rows")
    octave(f"""{large}
        for pair = {{'digits', 'digits/rows', 'large', 'large/rows'; digits, digits, large, large}}
            A = gpuferry.importArray(pair{{1}});
            assert(isa(A, 'gpuArray') && isequal(gather(A), pair{{2}}), pair{{1}});
        end
    """)


def random_tree(random, depth):
    """A tree to export, the same as it is to arrive, and as M code."""
    kind = random.integers(4) if depth == 0 else random.integers(4, 7)
    if kind < 3:
        shape = random.integers(2, 4, random.integers(2, 4))
        dtype, name = [("f4", "single"), ("f8", "double"), ("i2", "int16"), ("?", "logical")][
            random.integers(4)
        ]
        x = np.array(random.integers(3, size=shape), dtype, order=random.choice(["C", "F"]))
        code = f"{name}(reshape({x.astype(int).ravel('F').tolist()}, {shape.tolist()}))"
        return (Placed(x, "cuda"), x, f"gpuArray({code})") if kind else (x, x, code)
    if kind == 3:
        text = "".join(random.choice(list("aß %\\"), 3))
        return text, text, f"'{text}'"
    count = random.integers(1, 4)
    given, expected, codes = zip(
        *(random_tree(random, random.integers(depth)) for _ in range(count)), strict=True
    )
    cell = "{" + ", ".join(codes) + "}"
    if kind == 4:
        return given, list(expected), cell
    keys = (
        random.permutation(["w", "bias", "Z9"])[:count].tolist() if kind == 5 else ["a.b", "c d", "e"][:count]
    )
    names = "{" + ", ".join(map(repr, keys)) + "}"
    code = f"cell2struct({cell}, {names}, 2)" if kind == 5 else f"mapOf({names}, {cell})"
    return dict(zip(keys, given, strict=True)), dict(zip(keys, expected, strict=True)), code


def test_random_trees_go_between_matlab_and_python():
    random = np.random.default_rng(15)
    trees = [random_tree(random, 4) for _ in range(20)]
    code = "mapOf = @(keys, values) containers.Map(keys, values, 'UniformValues', false);"
    for at, (given, _, literal) in enumerate(trees):
        gpuferry.export_array(given, f"python/{at}")
        code += f"""tree = {literal}; expectTree(gpuferry.importArray('python/{at}'), tree);
            gpuferry.exportArray(tree, 'Name', 'matlab/{at}');"""
    octave(code)
    for at, (given, expected, _) in enumerate(trees):
        assert_same_tree(gpuferry.import_array(f"matlab/{at}"), expected)
        blank = map_leaves(lambda leaf: leaf if isinstance(leaf, str) else np.zeros_like(leaf), expected)
        assert_same_tree(
            gpuferry.reduce("max", [f"matlab/{at}", gpuferry.export_array(given)], out=blank), expected
        )


def test_what_only_one_of_matlab_and_python_has_arrives_as_the_manual_says():
    scipy = framework("scipy.sparse")
    matrix = np.array([[0, 2.5, 0], [1, 0, 3]])
    gpuferry.export_array({"n": 3, "no": None, "yes": True, "s": scipy.csr_array(matrix)}, "python")
    octave("""
        s = sparse([0 2.5 0; 1 0 3]);
        expectTree(gpuferry.importArray('python'), struct('n', 3, 'no', [], 'yes', true, 's', s));
        learnables = table({'fc'}, {'Weights'}, {digits}, 'VariableNames', {'Layer', 'Parameter', 'Value'});
        gpuferry.exportArray({{'a', 'b', 'c'; 'd', 'e', 'f'}, struct('n', {1; 2}), learnables, cell(0, 3)}, 'Name', 'tree');
        gpuferry.exportArray({s, s(2, :), s(:, 1), sparse(2, 2)}, 'Name', 'sparse');
        gpuferry.exportArray(dlarray(digits, 'SSC'), 'Name', 'dlarray');
    """)
    rows, records = [list("abc"), list("def")], [{"n": np.array([[n]])} for n in (1.0, 2.0)]
    assert_same_tree(gpuferry.import_array("tree"), [rows, records, {"fc.Weights": digits()}, []])
    all_expected = [matrix, matrix[1:], matrix[:, :1], np.zeros((2, 2))]
    for found, expected in zip(gpuferry.import_array("sparse"), all_expected, strict=True):
        assert type(found) is scipy.csc_array
        assert_same(found.toarray(), expected)
    assert gpuferry.describe("dlarray").shape == (2, 3, 4)
    for keywords in ({}, {"to": "numpy"}, {"copy": False}, {"out": 0 * digits()}):
        assert_same(gpuferry.import_array("dlarray", **keywords), digits())
