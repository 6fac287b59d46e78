"""scikit-learn's models that are made of others, by name: each gives a model that is not yet fitted."""

import numpy as np
import xgboost
from sklearn import ensemble, feature_selection, impute, multioutput, preprocessing, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline, make_union

NUMBERS, WORDS = ["a", "b", "zeros"], ["colour", "town"]


def forest(kind="Classifier", **options):
    small = {"n_estimators": 4, "max_depth": 5, "random_state": 0}
    return getattr(ensemble, f"RandomForest{kind}")(**small | options)


def xgb(kind="Classifier", **options):
    return getattr(xgboost, f"XGB{kind}")(n_estimators=4, max_depth=4, n_jobs=1, **options)


def lgb(kind="Classifier", **options):
    import lightgbm

    small = {"n_estimators": 4, "num_leaves": 12, "min_child_samples": 3, "min_data_per_group": 3}
    return getattr(lightgbm, f"LGBM{kind}")(**small, learning_rate=0.4, verbose=-1, n_jobs=1, **options)


def cat():
    import catboost

    return catboost.CatBoostClassifier(4, 0.5, 4, verbose=0, allow_writing_files=False, thread_count=1)


def one_hot(**options):
    return preprocessing.OneHotEncoder(**{"handle_unknown": "ignore"} | options)


def ordinal(**options):
    return preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", **{"unknown_value": -1} | options)


def filled(*steps, **options):
    return make_pipeline(impute.SimpleImputer(**{"strategy": "median"} | options), *steps)


def columns(numbers, words, **options):
    return make_column_transformer((numbers, NUMBERS), (words, [*WORDS, "size"]), **options)


def usual(**options):
    """The preparation in scikit-learn's own examples."""
    return columns(
        filled(preprocessing.StandardScaler()), filled(one_hot(), strategy="most_frequent"), **options
    )


def bins(**options):
    return preprocessing.KBinsDiscretizer(6, strategy="uniform", **options)


PIPELINES = {
    "usual": ("mixed", "yes_no", lambda: [usual(), forest()]),
    "sparse-xgboost": ("mixed", "three", lambda: [usual(sparse_threshold=1), xgb()]),
    "sparse-zeros": ("mixed", "two", lambda: [columns("passthrough", one_hot(), sparse_threshold=1), xgb()]),
    "sparse-lightgbm": (
        "mixed",
        "words",
        lambda: [columns(preprocessing.MinMaxScaler(), one_hot(), sparse_threshold=1), lgb()],
    ),
    "sparse-catboost": ("mixed", "two", lambda: [usual(sparse_threshold=1), cat()]),
    "rare": (
        "mixed",
        "value",
        lambda: [
            columns(
                filled(add_indicator=True),
                one_hot(handle_unknown="infrequent_if_exist", max_categories=4, drop="first"),
            ),
            forest("Regressor"),
        ],
    ),
    "ordinal": (
        "mixed",
        "value",
        lambda: [
            columns("passthrough", ordinal(encoded_missing_value=-2, min_frequency=8)),
            lgb("Regressor"),
        ],
    ),
    "own-categories": (
        "mixed",
        "two",
        lambda: [
            columns("passthrough", ordinal(unknown_value=np.nan)).set_output(transform="pandas"),
            ensemble.HistGradientBoostingClassifier(
                max_iter=4, min_samples_leaf=4, categorical_features=[3, 4]
            ),
        ],
    ),
    "target": (
        "mixed",
        "three",
        lambda: [columns(preprocessing.RobustScaler(), preprocessing.TargetEncoder()), xgb()],
    ),
    "target-nested": (
        "codes-and-words",
        "value",
        lambda: [
            make_column_transformer(
                (preprocessing.TargetEncoder(), WORDS), (ordinal(), ["gear"]), ("passthrough", ["a"])
            ),
            xgb("Regressor"),
        ],
    ),
    "objects": (
        "objects",
        "value",
        lambda: [
            make_column_transformer((one_hot(), [1, 3]), ("drop", [5]), remainder="passthrough"),
            forest("Regressor"),
        ],
    ),
    "selected": (
        "named",
        "two",
        lambda: [
            filled(add_indicator=True),
            feature_selection.VarianceThreshold(0.05),
            feature_selection.SelectKBest(k=4),
            forest(),
        ],
    ),
    "bins": (
        "holes",
        "value",
        lambda: [filled(bins()), feature_selection.SelectPercentile(percentile=60), forest("Regressor")],
    ),
    "ordinal-bins": ("plain", "two", lambda: [bins(encode="ordinal"), lgb(categorical_column=[0, 3])]),
    "monotone": (
        "holes",
        "value",
        lambda: [
            make_column_transformer(
                (preprocessing.PowerTransformer(), [0]),
                (preprocessing.QuantileTransformer(n_quantiles=20, output_distribution="normal"), [1]),
                (filled(preprocessing.Binarizer(threshold=0.3)), [2]),
                (preprocessing.FunctionTransformer(np.negative), [3]),
                (preprocessing.FunctionTransformer(np.log1p), [4]),
            ),
            xgb("Regressor"),
        ],
    ),
    "union": (
        "holes",
        "value",
        lambda: [
            make_union(
                filled(preprocessing.StandardScaler(), preprocessing.FunctionTransformer(np.abs)),
                impute.MissingIndicator(features="all"),
                make_column_transformer((filled(one_hot(sparse_output=False)), [3])),
            ),
            forest("Regressor"),
        ],
    ),
    "marker": (
        "plain",
        "value",
        lambda: [filled(missing_values=0, strategy="mean", add_indicator=True), lgb("Regressor")],
    ),
    "zero-as-missing": (
        "holes",
        "value",
        lambda: [preprocessing.MaxAbsScaler(), xgb("Regressor", missing=0)],
    ),
}
"""The names of the inputs and the target in support.kinds, and the steps."""


def stump(depth=3):
    return tree.DecisionTreeClassifier(max_depth=depth, random_state=0)


def boosted(kind="Classifier"):
    return getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=4, max_leaf_nodes=6, learning_rate=0.5)


def members(*models):
    return [(f"member{number}", model) for number, model in enumerate(models)]


FEW = {"n_estimators": 5, "random_state": 0}
ENSEMBLES = {
    "bagging": (
        "named",
        "words",
        lambda: ensemble.BaggingClassifier(stump(), **FEW, max_features=0.8, bootstrap_features=True),
    ),
    "bagging-values": (
        "holes",
        "value",
        lambda: ensemble.BaggingRegressor(lgb("Regressor"), **FEW, max_features=3),
    ),
    "adaboost": ("plain", "yes_no", lambda: ensemble.AdaBoostClassifier(**FEW)),
    "adaboost-classes": ("plain", "words", lambda: ensemble.AdaBoostClassifier(stump(2), **FEW)),
    "adaboost-median": ("plain", "value", lambda: ensemble.AdaBoostRegressor(n_estimators=9, random_state=0)),
    "voting-forests": (
        "named",
        "words",
        lambda: ensemble.VotingClassifier(
            members(forest(), "drop", stump()), voting="soft", weights=[3, 5, 1]
        ),
    ),
    "voting-libraries": (
        "named",
        "words",
        lambda: ensemble.VotingClassifier(members(forest(), xgb(), lgb(), cat()), voting="soft"),
    ),
    "voting-values": (
        "holes",
        "value",
        lambda: ensemble.VotingRegressor(
            members(forest("Regressor"), boosted("Regressor"), xgb("Regressor", missing=0))
        ),
    ),
    "targets": ("holes", "pair", lambda: multioutput.MultiOutputRegressor(lgb("Regressor"))),
    "multilabel": ("holes", "flags", lambda: multioutput.MultiOutputClassifier(boosted())),
    "calibrated": ("holes", "yes_no", lambda: CalibratedClassifierCV(forest())),
    "calibrated-classes": ("holes", "three", lambda: CalibratedClassifierCV(xgb(), cv=2)),
    "isotonic": ("named", "two", lambda: CalibratedClassifierCV(lgb(), method="isotonic", ensemble=False)),
    "isotonic-classes": ("holes", "words", lambda: CalibratedClassifierCV(forest(), method="isotonic", cv=3)),
    "calibrated-pipeline": (
        "mixed",
        "two",
        lambda: CalibratedClassifierCV(make_pipeline(usual(sparse_threshold=0), boosted()), cv=2),
    ),
}
PIPELINES["calibrated"] = ("mixed", "two", lambda: [usual(), CalibratedClassifierCV(forest(), cv=2)])
