"""Models that are trained here and exported by their own tools give ONNX Runtime's results."""

import catboost
import graphc
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, linear_model, neighbors, neural_network, preprocessing, svm
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline

RNG = np.random.default_rng(0)
X = RNG.standard_normal((600, 6)).astype("f4")
X[:, 5] = RNG.integers(12, size=600)
AMOUNT = X[:, 0] * X[:, 1] + X[:, 2] + 2 * np.isin(X[:, 5], [1, 4, 6, 9])
HOLED = np.where(RNG.random(X.shape) < 0.1, np.nan, X).astype("f4")
TARGETS = {
    "two": (AMOUNT > 0.5).astype(int),
    "three": np.digitize(AMOUNT, [0, 1.5]),
    "words": np.array(["low", "middle", "high"])[np.digitize(AMOUNT, [0, 1.5])],
    "amount": AMOUNT,
}
SCIKIT = [
    ensemble.RandomForestClassifier(8),
    ensemble.GradientBoostingClassifier(n_estimators=8),
    ensemble.ExtraTreesRegressor(8),
    ensemble.AdaBoostClassifier(n_estimators=4),
    linear_model.Ridge(),
    svm.SVC(probability=True),
    svm.SVC(kernel="poly"),
    svm.LinearSVC(),
    svm.SVR(),
    neighbors.KNeighborsRegressor(),
    neural_network.MLPClassifier(8, max_iter=20),
    make_pipeline(
        impute.SimpleImputer(),
        preprocessing.StandardScaler(),
        preprocessing.Normalizer(),
        linear_model.LogisticRegression(),
    ),
    make_pipeline(preprocessing.Binarizer(), linear_model.SGDClassifier(loss="log_loss")),
]


def assert_agree(stored, x):
    ours, theirs = (ort.InferenceSession(stored) for ort in (graphc, onnxruntime))
    for rows in (x, x[:1]):
        feed = {theirs.get_inputs()[0].name: rows}
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            if isinstance(wanted, list):
                assert got == [pytest.approx(row, abs=1e-4, rel=1e-4) for row in wanted]
            elif wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, atol=1e-4, rtol=1e-4, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [(x, y) for x in SCIKIT for y in TARGETS if is_classifier(x) == (y != "amount")],
    ids=lambda x: x if isinstance(x, str) else type(x).__name__,
)
def test_scikit_learn(estimator, target):
    fitted = clone(estimator).fit(X, TARGETS[target])
    assert_agree(skl2onnx.to_onnx(fitted, X[:1]).SerializeToString(), X + np.float32(0.01))


@pytest.mark.parametrize("target", TARGETS)
def test_lightgbm(target):
    kind = lightgbm.LGBMRegressor if target == "amount" else lightgbm.LGBMClassifier
    fitted = kind(n_estimators=20, verbose=-1, min_data_per_group=5)
    fitted.fit(HOLED, TARGETS[target], categorical_feature=[5])
    model = onnxmltools.convert_lightgbm(fitted, initial_types=[("x", FloatTensorType([None, 6]))])
    assert_agree(model.SerializeToString(), HOLED)


@pytest.mark.parametrize("target", ["two", "three", "amount"])
def test_xgboost(target):
    kind = xgboost.XGBRegressor if target == "amount" else xgboost.XGBClassifier
    fitted = kind(n_estimators=20).fit(HOLED, TARGETS[target])
    model = onnxmltools.convert_xgboost(fitted, initial_types=[("x", FloatTensorType([None, 6]))])
    assert_agree(model.SerializeToString(), HOLED)


@pytest.mark.parametrize("target", TARGETS)
def test_catboost(target, tmp_path):
    kind = catboost.CatBoostRegressor if target == "amount" else catboost.CatBoostClassifier
    fitted = kind(iterations=20, verbose=False, allow_writing_files=False)
    fitted.fit(HOLED, TARGETS[target]).save_model(str(tmp_path / "model.onnx"), format="onnx")
    assert_agree((tmp_path / "model.onnx").read_bytes(), HOLED)
