"""scikit-learn's linear models, and the linear steps before them, as networks."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import watchybench
from support.composites import filled, one_hot
from support.trainers import public_scores
from watchybench import InputError, importers
from watchybench.model import evaluate
from watchybench.predictor import inputs

pytestmark = pytest.mark.filterwarnings("ignore")

_random = np.random.default_rng(0)
X = pd.DataFrame(_random.normal([0, 3, 90, -1], [1, 5, 2, 2], (150, 4)).astype("f4"), columns=list("abcd"))
X = X.astype("f8")
TEXT = X.assign(colour=_random.choice(["red", "green", "blue"], 150), gear=_random.choice([0, 2, 5], 150))
LEVEL = (X["a"] + X["b"] / 5 + (TEXT["colour"] == "red") + _random.normal(size=150)).to_numpy()
TWO, WORDS = np.where(LEVEL > 1, 7, 3), np.array(["walk", "run", "sit"])[np.digitize(LEVEL, [0, 1.5])]
HOLES = TEXT.mask(_random.random(TEXT.shape) < [0.1, 0.1, 0.1, 0, 0.1, 0.1])
PAIR = np.column_stack([LEVEL, X["d"] + LEVEL])


def scaled(*steps):
    return make_pipeline(preprocessing.StandardScaler(), *steps)


def encoded(*steps):
    words = preprocessing.OneHotEncoder(handle_unknown="ignore"), ["colour", "gear"]
    return make_pipeline(make_column_transformer(words, remainder=preprocessing.StandardScaler()), *steps)


def usual():
    """A missing gear is a category of its own, and nothing fills in "d"."""
    columns = make_column_transformer(
        (filled(preprocessing.StandardScaler()), ["a", "c"]),
        (scaled(SimpleImputer(strategy="constant", fill_value=2)), ["b"]),
        (filled(one_hot(), strategy="most_frequent"), ["colour"]),
        (one_hot(), ["gear"]),
        remainder="passthrough",
    )
    return make_pipeline(columns, linear_model.LogisticRegression())


KINDS = {
    "logistic": (linear_model.LogisticRegression(), X, TWO),
    "softmax": (scaled(SelectKBest(k=3), linear_model.LogisticRegression()), X, WORDS),
    "line": (linear_model.LinearRegression(), X, PAIR),
    "poisson": (scaled(linear_model.PoissonRegressor()), X, np.exp(LEVEL / 3)),
    "svm": (scaled(svm.LinearSVC()), X, WORDS),
    "kernel": (scaled(svm.SVC(kernel="linear")), X, TWO),
    "svr": (scaled(svm.LinearSVR()), X, LEVEL),
    "ridge": (linear_model.RidgeClassifier(), X, TWO),
    "lda": (LinearDiscriminantAnalysis(), X, WORDS),
    "pca": (scaled(PCA(3, whiten=True), MLPClassifier([6], max_iter=20, random_state=0)), X, WORDS),
    "one-hot": (encoded(PCA(5), linear_model.LogisticRegression()), TEXT, WORDS),
    "imputed": (
        make_pipeline(filled(add_indicator=True), scaled(linear_model.Ridge())),
        HOLES[list(X)],
        LEVEL,
    ),
    "usual": (usual(), HOLES, WORDS),
    "usual-calibrated": (CalibratedClassifierCV(usual(), cv=2), HOLES, TWO),
    "calibrated": (CalibratedClassifierCV(scaled(svm.LinearSVC())), X, WORDS),
    "targets": (scaled(MultiOutputRegressor(svm.LinearSVR())), X, PAIR),
    "bagging": (ensemble.BaggingRegressor(linear_model.Ridge(), 3, max_features=3), X, LEVEL),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_answers_as_scikit_learn_does(kind, tmp_path, assert_exact):
    model, table, y = KINDS[kind]
    skops.io.dump(model.fit(table, y), tmp_path / "m.skops")
    trained = importers.load(tmp_path / "m.skops")
    signature = trained.model.signature
    if "colour" in table:
        table = pd.concat([table, table[:9].assign(colour="new"), table[:9].assign(gear=1)])
    rows = inputs.rows_of(table, signature, numbers_suffice=False)
    assert_exact(trained, rows, [("watchy-v3",)])
    margins = evaluate.margins(trained.model, rows)
    if signature.classes:
        assert (
            np.array(signature.classes)[signature.labels(margins)].tolist() == model.predict(table).tolist()
        )
    if signature.classes and not hasattr(model, "predict_proba"):
        theirs = model.decision_function(table).reshape(len(table), -1)
    else:
        theirs = public_scores(model, table)[:, -signature.outputs :]
    np.testing.assert_allclose(signature.link(margins), theirs, atol=1e-7)


def test_only_what_the_pipeline_fills_in_may_be_missing(compiled):
    model = usual().fit(HOLES, WORDS)
    predictor = watchybench.compile(model)
    for table in HOLES, HOLES[HOLES["a"].isna()][:1]:
        np.testing.assert_allclose(predictor.predict_proba(table), model.predict_proba(table), atol=1e-4)
    with pytest.raises(InputError, match="'d' is missing"):
        predictor.predict(HOLES.assign(d=np.nan))
    with pytest.raises(InputError, match="'a' is infinite"):
        predictor.predict(HOLES.assign(a=np.inf))
    rows = np.zeros((3, 6))
    rows[[0, 1, 2], [0, 0, 3]] = -np.nan, np.inf, np.nan
    margins = compiled(importers.load(model).model, "watchy-v3")("margins", rows)
    assert np.isnan(margins).all(axis=1).tolist() == [False, True, True]


def test_a_linear_svm_has_a_decision_function_and_no_probabilities():
    model = KINDS["svm"][0].fit(X, WORDS)
    compiled = watchybench.compile(model)
    np.testing.assert_allclose(compiled.decision_function(X), model.decision_function(X), atol=1e-4)
    assert not hasattr(compiled, "predict_proba")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            make_pipeline(SimpleImputer(missing_values=0), linear_model.LogisticRegression()),
            "SimpleImputer takes 0 as missing",
        ),
        (svm.SVC(), "SVC is not supported"),
        (svm.SVC(kernel="linear"), "Use LinearSVC"),
    ],
)
def test_the_rest_is_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        importers.load(model.fit(X, WORDS))
