"""Random ensembles and small classifiers of `ai.onnx.ml`, beside ONNX Runtime."""

import itertools
import pickle

import graphc
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

ML = "ai.onnx.ml"
VALUES = np.float32([-np.inf, -2, -1, -0.0, 0, 1e-45, 0.5, 1, 2, 3, np.inf, np.nan])
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def model(nodes, outputs, x=TensorProto.FLOAT, width=4):
    inputs = [helper.make_tensor_value_info("x", x, ["rows", width])]
    outputs = [
        helper.make_value_info(name, kind)
        if not isinstance(kind, int)
        else helper.make_tensor_value_info(name, kind, None)
        for name, kind in outputs.items()
    ]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(ML, 3)]
    graph = helper.make_graph(nodes, "g", inputs, outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def node(operator, inputs, outputs, **attributes):
    return helper.make_node(operator, inputs.split(), outputs.split(), domain=ML, **attributes)


def trees(rng, count, leaves, targets, prefix, is_chain=False):
    """The attributes of random trees, whose leaves score one target or all."""
    nodes, weights, is_dense = [], [], rng.random() < 0.4
    for tree in range(count):
        children, tips = {}, [0]
        for _ in range(rng.integers(leaves)):
            first = 2 * len(children) + 1
            children[tips.pop(-1 if is_chain else rng.integers(len(tips)))] = (first, first + 1)
            tips += [first, first + 1]
        for at in range(2 * len(children) + 1):
            mode = MODES[rng.integers(6)] if at in children else "LEAF"
            test = int(rng.integers(4)), float(rng.choice(VALUES[:-1])), int(rng.integers(2))
            nodes.append((tree, at, mode, *test, *children.get(at, (0, 0))))
        scored = range(targets) if is_dense else [tree % targets]
        weights += [(tree, tip, k, float(rng.normal())) for tip in tips for k in scored]
    names = (
        "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    )
    attributes = {f"nodes_{name}": all for name, all in zip(names.split(), zip(*nodes))}
    names = ["treeids", "nodeids", "ids", "weights"]
    return attributes | {f"{prefix}_{name}": all for name, all in zip(names, zip(*weights))}


def assert_agree(stored, x):
    ours, theirs = (ort.InferenceSession(stored) for ort in (graphc, onnxruntime))
    for rows in (x, x[:1]):
        for got, wanted in zip(ours.run(None, {"x": rows}), theirs.run(None, {"x": rows})):
            if isinstance(wanted, list):
                assert got == [pytest.approx(row, abs=1e-5) for row in wanted]
            elif wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, atol=2e-5, rtol=1e-4, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("seed", range(16))
def test_random_ensembles(seed):
    rng = np.random.default_rng(seed)
    targets, leaves = [1, 3][seed % 2], [1, 8, 40, 300][seed // 4]
    attributes = trees(rng, 7, leaves, targets, "target", is_chain=seed in (9, 10))
    attributes["aggregate_function"] = ["SUM", "SUM", "AVERAGE", "MIN", "MAX"][seed % 5]
    attributes["base_values"] = rng.normal(size=targets).tolist()
    regressor = node("TreeEnsembleRegressor", "x", "y", n_targets=targets, **attributes)
    assert_agree(model([regressor], {"y": TensorProto.FLOAT}), rng.choice(VALUES, (150, 4)))


@pytest.mark.parametrize(
    ("labels", "transform"),
    list(itertools.product([["no", "yes"], [7, 5, 9], ["b", "c", "a"]], ["NONE", "LOGISTIC"])),
)
def test_labels_come_as_strings_and_maps(labels, transform):
    rng, are_strings = np.random.default_rng(0), isinstance(labels[0], str)
    named = {"classlabels_strings" if are_strings else "classlabels_int64s": labels}
    attributes = trees(rng, 6, 9, 1 if len(labels) == 2 else 3, "class") | named
    key = TensorProto.STRING if are_strings else TensorProto.INT64
    row = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    nodes = [
        node("TreeEnsembleClassifier", "x", "best scores", post_transform=transform, **attributes),
        helper.make_node("Cast", ["best"], ["label"], to=key),
        node("ZipMap", "scores", "chances", **named),
    ]
    stored = model(nodes, {"label": key, "chances": helper.make_sequence_type_proto(row)})
    assert_agree(stored, rng.choice(VALUES, (40, 4)))
    ours, theirs = graphc.InferenceSession(stored), onnxruntime.InferenceSession(stored)
    assert [y.type for y in ours.get_outputs()] == [y.type for y in theirs.get_outputs()]
    assert pickle.loads(pickle.dumps(ours.program)).labels["chances"] == labels


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize(("classes", "has_chances"), [(2, False), (4, False), (2, True), (4, True)])
def test_support_vectors(kernel, classes, has_chances):
    rng, pairs = np.random.default_rng(classes), classes * (classes - 1) // 2
    sizes = {"support_vectors": 12 * classes, "coefficients": 3 * classes * (classes - 1)}
    sizes |= dict.fromkeys(["rho", "prob_a", "prob_b"] if has_chances else ["rho"], pairs)
    attributes = {name: rng.normal(size=size).tolist() for name, size in sizes.items()}
    attributes |= {"vectors_per_class": [3] * classes, "classlabels_ints": range(5, 5 + classes)}
    attributes |= {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0]}
    outputs = {"label": TensorProto.INT64, "scores": TensorProto.FLOAT}
    stored = model([node("SVMClassifier", "x", "label scores", **attributes)], outputs)
    assert_agree(stored, rng.standard_normal((30, 4), np.float32))


ONE_CLASS = {"one_class": 1, "kernel_type": "LINEAR", "kernel_params": [0.0] * 3, "n_supports": 0}
LINE = {"coefficients": np.linspace(-0.1, 0.1, 8).tolist(), "intercepts": [0.5, 0.4], "targets": 2}


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        *[("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        *[
            ("LinearRegressor", LINE | {"post_transform": transform})
            for transform in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
        ],
        ("Scaler", {"offset": [1.0, 2.0, 3.0, 4.0], "scale": [0.5, 1.0, 2.0, 3.0]}),
        ("Imputer", {"imputed_value_floats": [9.0, 8.0, 7.0, 6.0], "replaced_value_float": 1.0}),
        ("OneHotEncoder", {"cats_int64s": [2, 0, -1]}),
        ("FeatureVectorizer", {"inputdimensions": [6]}),
        ("LabelEncoder", {"keys_floats": [2.0, -1.0, 0.0], "values_floats": [5.0, 6.0, 7.0]}),
        ("SVMRegressor", {"coefficients": [1.0, 2.0, 3.0, 4.0], "rho": [0.5]} | ONE_CLASS),
    ],
)
def test_one_node(operator, attributes):
    x = np.float32([[1, -2, 0, 2], [0, 0, 0, 0], [-1, -1, -2, -1], [2, 1, 0.5, 1]])
    assert_agree(model([node(operator, "x", "y", **attributes)], {"y": TensorProto.FLOAT}), x)


def test_encoders_give_and_take_strings():
    nodes = [
        node("CategoryMapper", "x", "word", cats_int64s=[3, 1], cats_strings=["c", "a"]),
        node("LabelEncoder", "word", "y", keys_strings=["a", "z"], values_int64s=[10, 20]),
    ]
    stored = model(nodes, {"word": TensorProto.STRING, "y": TensorProto.INT64}, TensorProto.INT64)
    assert_agree(stored, np.int64([[1, 2, 3, 1]]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "a cycle"),
        ({"nodes_falsenodeids": [3, 0, 0]}, "tree 0 has no node 3"),
        ({"nodes_featureids": [4, 0, 0]}, "reads feature 4"),
        ({"nodes_featureids": [-1, 0, 0]}, "no feature -1"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"nodes_values": [0.0]}, "an entry for each node"),
    ],
)
def test_a_damaged_ensemble_is_refused(damage, message):
    stump = {"nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [0.0] * 3}
    stump |= {"nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0] * 3}
    stump |= {"nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "n_targets": 1}
    stump |= {"target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0]}
    regressor = node("TreeEnsembleRegressor", "x", "y", target_weights=[1.0, 2.0], **stump | damage)
    with pytest.raises(graphc.Error, match=message):
        graphc.compile(model([regressor], {"y": TensorProto.FLOAT}))


def test_strings_are_never_taken_for_numbers():
    encoder = node("LabelEncoder", "x", "y", keys_strings=["a"], values_int64s=[1])
    with pytest.raises(graphc.UnsupportedError, match="the input `x`, which holds strings"):
        graphc.compile(model([encoder], {"y": TensorProto.INT64}, TensorProto.STRING))
    words = node("LabelEncoder", "x", "word", keys_floats=[1.0], values_strings=["12"])
    cast = helper.make_node("Cast", ["word"], ["y"], to=TensorProto.INT64)
    with pytest.raises(graphc.UnsupportedError, match="Cast on strings"):
        graphc.compile(model([words, cast], {"y": TensorProto.INT64}))
