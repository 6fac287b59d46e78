"""Small trained models of every supported kind, by name. Each library's documented options are here once."""

from functools import cache, partial

import numpy as np
import pandas as pd
import sklearn
import xgboost
from sklearn.pipeline import make_pipeline

from support import composites

XGBOOST = tuple(map(int, xgboost.__version__.split(".")[:2]))
SKLEARN = tuple(map(int, sklearn.__version__.split(".")[:2]))
ROWS = 240
KINDS = {}
"""Name -> a function that trains the model, and returns it with its training inputs."""


@cache
def _tables():
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(ROWS, 5))
    plain[:, 3] = rng.integers(-2, 3, ROWS)
    plain[:, 4] = rng.random(ROWS).round(2)
    colour, size = rng.choice(["red", "green", "blue", "a*/b"], ROWS), rng.choice([10, 20, 30], ROWS)
    level = plain[:, 0] + plain[:, 1] * plain[:, 2] + (plain[:, 3] == 0) + plain[:, 4]
    level += 2.0 * (colour == "green") - 1.5 * (size == 20)
    holes = np.where(rng.random(plain.shape) < [0.15, 0.15, 0, 0.1, 0], np.nan, plain)
    named = pd.DataFrame(holes, columns=["a", "b", "c", "d", "e"])
    text = named.assign(colour=colour, size=size)[["a", "colour", "b", "size", "c"]]
    towns = np.array([f"town {number}" for number in range(12)] + [None], dtype=object)
    town = np.random.default_rng(1).geometric(0.2, ROWS).clip(1, 13) - 1
    mixed = text.assign(
        zeros=named["d"],
        town=pd.Series(towns[town]).fillna(np.nan),
        size=size / 4,
        note=[f"row {number}" for number in range(ROWS)],
    )
    mixed.loc[(level > 2) & (town % 3 == 0), "colour"] = np.nan
    inputs = {
        "mixed": mixed,
        "codes-and-words": mixed[["a", "colour", "town"]].assign(gear=size // 10 + 3 * (plain[:, 3] == 0)),
        "objects": text.assign(note=mixed["note"]).to_numpy(),
        "plain": plain,
        "holes": holes,
        "named": named,
        "text": text,
        "categories": text.astype({"colour": "category", "size": "category"}),
        "ordered": text.astype(
            {"colour": "category", "size": pd.CategoricalDtype([30, 20, 10], ordered=True)}
        ),
        "codes": np.column_stack([holes[:, :2], size + 30 * (colour == "green")]),
    }
    thirds = np.digitize(level, np.quantile(level, [0.3, 0.7]))
    targets = {
        "value": level,
        "positive": np.exp(level / 3),
        "share": 1 / (1 + np.exp(-level)),
        "pair": np.column_stack([level, 100 + plain[:, 1]]),
        "two": (level > 1).astype(int),
        "yes_no": np.where(level > 1, "yes", "no"),
        "three": thirds,
        "sparse_labels": np.array([3, 7, 9])[thirds],
        "words": np.array(["low", "mid", "high"])[thirds],
        "flags": np.column_stack([level > 1, plain[:, 1] > 0]).astype(int),
        "interval": np.column_stack([np.exp(level / 3), np.exp(level / 3) + 1]),
        None: None,
    }
    return inputs, targets


def _add(library, name, make, inputs="holes", target="value", fit=None, **options):
    def train():
        x, y = _tables()[0][inputs], _tables()[1][target]
        return make(**options).fit(x, y, **(fit(x, y) if fit else {})), x

    KINDS[f"{library}-{name}"] = cache(train)


def _disagreeing(x, y):
    """A validation set that stops improving after a few rounds."""
    return [(x, 0.4 * y + 0.6 * y.mean())]


_GROUPS = np.arange(ROWS) // 20


def _xgboost(kind, **options):
    return getattr(xgboost, f"XGB{kind}")(**{"n_estimators": 4, "max_depth": 3, "n_jobs": 1} | options)


def _survival():
    x, bounds = _tables()[0]["holes"], _tables()[1]["interval"]
    matrix = xgboost.DMatrix(x, label_lower_bound=bounds[:, 0], label_upper_bound=bounds[:, 1])
    return xgboost.train({"objective": "survival:aft", "max_depth": 3}, matrix, 4), x


regressor, classifier, ranker = (
    partial(_add, "xgboost", make=partial(_xgboost, kind)) for kind in ("Regressor", "Classifier", "Ranker")
)
regressor("default", inputs="named", n_estimators=6, max_depth=None)
for objective in ["squaredlogerror", "pseudohubererror", "absoluteerror", "gamma", "tweedie"]:
    regressor(objective, target="positive", objective=f"reg:{objective}")
regressor("poisson", target="positive", objective="count:poisson")
regressor("cox", target="positive", objective="survival:cox")
KINDS["xgboost-aft"] = cache(_survival)
regressor("logistic", target="share", objective="reg:logistic")
regressor("quantiles", objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])
if XGBOOST >= (3, 3):
    regressor("expectiles", objective="reg:expectileerror", expectile_alpha=[0.1, 0.5, 0.9])
regressor("targets", target="pair")
regressor("vector-leaves", target="pair", multi_strategy="multi_output_tree")
regressor("pruned", tree_method="exact", gamma=12, max_depth=5)
regressor("lossguide", grow_policy="lossguide", max_leaves=9, max_depth=0)
regressor("missing-zero", missing=0)
regressor("categories", inputs="categories", enable_categorical=True, max_cat_to_onehot=1)
regressor("one-hot", inputs="categories", enable_categorical=True, max_cat_to_onehot=9)
regressor(
    "early-stop",
    n_estimators=20,
    early_stopping_rounds=3,
    fit=lambda x, y: {"eval_set": _disagreeing(x, y), "verbose": False},
)
classifier("binary", target="two", base_score=0.2)
classifier("logitraw", target="two", objective="binary:logitraw")
classifier("hinge", target="two", objective="binary:hinge")
classifier("softprob", target="three")
classifier("softmax", target="three", objective="multi:softmax")
classifier("vector-classes", target="three", multi_strategy="multi_output_tree")
classifier("multilabel", target="flags")
classifier("dart", target="three", booster="dart", rate_drop=0.5)
classifier("parallel-trees", target="three", n_estimators=2, num_parallel_tree=2, subsample=0.6)
_add("xgboost", "random-forest", partial(_xgboost, "RFClassifier"), target="two")
for objective in ("pairwise", "ndcg", "map"):
    ranker(objective, target="two", objective=f"rank:{objective}", fit=lambda x, y: {"qid": _GROUPS})


def _lightgbm(kind, **options):
    import lightgbm

    small = {"n_estimators": 4, "num_leaves": 7, "min_child_samples": 5, "min_data_per_group": 5}
    return getattr(lightgbm, f"LGBM{kind}")(
        **small | {"learning_rate": 0.4, "verbose": -1, "n_jobs": 1} | options
    )


regressor, classifier, ranker = (
    partial(_add, "lightgbm", make=partial(_lightgbm, kind)) for kind in ("Regressor", "Classifier", "Ranker")
)
regressor("default", inputs="named", num_leaves=31)
for objective in ["regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"]:
    regressor(objective, target="positive", objective=objective)
for objective in ("cross_entropy", "cross_entropy_lambda"):
    regressor(objective, target="share", objective=objective)
regressor("sqrt", reg_sqrt=True)
regressor("zero-as-missing", zero_as_missing=True)
regressor("no-missing", use_missing=False)
regressor("goss", data_sample_strategy="goss")
regressor("monotone", monotone_constraints=[1, 0, 0, 0, 1], extra_trees=True)
regressor("categories", inputs="categories")
regressor("ordered-categories", inputs="ordered")
regressor("codes", inputs="codes", max_cat_to_onehot=1, fit=lambda x, y: {"categorical_feature": [2]})
regressor("one-leaf", min_child_samples=ROWS)
regressor(
    "early-stop", n_estimators=20, early_stopping_round=3, fit=lambda x, y: {"eval_set": _disagreeing(x, y)}
)
classifier("binary", target="yes_no", sigmoid=0.7)
classifier("softmax", target="sparse_labels")
classifier("one-vs-all", target="words", objective="multiclassova", sigmoid=2)
classifier("dart", target="three", boosting_type="dart", drop_rate=0.5, skip_drop=0)
classifier("random-forest", target="three", boosting_type="rf", subsample=0.6, subsample_freq=1)
for objective in ("lambdarank", "rank_xendcg"):
    ranker(objective, target="three", objective=objective, fit=lambda x, y: {"group": np.bincount(_GROUPS)})


def _sklearn(kind, **options):
    from sklearn import ensemble, tree

    model = getattr(tree, kind, None) or getattr(ensemble, kind)
    small = {"n_estimators": 4, "max_iter": 4, "max_leaf_nodes": 8, "random_state": 0}
    return model(**{key: value for key, value in small.items() if key in model().get_params()} | options)


def scikit(name, kind, **arguments):
    _add("sklearn", name, partial(_sklearn, kind), **arguments)


scikit("tree", "DecisionTreeClassifier", inputs="named", target="words", max_leaf_nodes=None)
scikit("regression-tree", "DecisionTreeRegressor", target="pair")
scikit("extra-tree", "ExtraTreeRegressor", inputs="plain")
scikit("forest-binary", "RandomForestClassifier", target="yes_no", class_weight="balanced")
scikit("forest-votes", "RandomForestClassifier", target="sparse_labels", max_leaf_nodes=None)
scikit("forest-multilabel", "RandomForestClassifier", target="flags")
scikit(
    "forest-monotone", "RandomForestClassifier", inputs="plain", target="two", monotonic_cst=[1, 0, 0, 0, 0]
)
scikit("forest-regression", "RandomForestRegressor", target="positive", criterion="poisson")
scikit("forest-targets", "RandomForestRegressor", target="pair", ccp_alpha=0.01)
scikit("extra-classes", "ExtraTreesClassifier", target="three")
scikit("extra-regression", "ExtraTreesRegressor", inputs="plain", criterion="absolute_error")
if SKLEARN >= (1, 10):
    by_type = {"inputs": "categories", "categorical_features": "from_dtype"}
    scikit("tree-categories", "DecisionTreeRegressor", **by_type, max_leaf_nodes=30)
    scikit("forest-categories", "RandomForestClassifier", **by_type, target="yes_no")
    scikit("extra-categories", "ExtraTreesClassifier", **by_type, target="words")
    scikit("forest-codes", "RandomForestRegressor", inputs="codes", categorical_features=[2])
scikit("isolation", "IsolationForest", inputs="plain", target=None, max_samples=32)
scikit("isolation-subsets", "IsolationForest", target=None, max_samples=32, max_features=3, contamination=0.2)
for loss in ("squared_error", "absolute_error", "huber", "quantile"):
    scikit(f"boosting-{loss}", "GradientBoostingRegressor", inputs="plain", loss=loss)
scikit("boosting-zero", "GradientBoostingRegressor", inputs="plain", init="zero", subsample=0.7)
scikit(
    "boosting-early-stop",
    "GradientBoostingRegressor",
    inputs="plain",
    n_estimators=50,
    n_iter_no_change=1,
    tol=0.2,
)
scikit("boosting-binary", "GradientBoostingClassifier", inputs="plain", target="yes_no")
scikit("boosting-exponential", "GradientBoostingClassifier", inputs="plain", target="two", loss="exponential")
scikit("boosting-classes", "GradientBoostingClassifier", inputs="plain", target="words")
for loss in ("squared_error", "absolute_error", "poisson", "gamma"):
    scikit(f"histogram-{loss}", "HistGradientBoostingRegressor", target="positive", loss=loss)
scikit(
    "histogram-quantile", "HistGradientBoostingRegressor", loss="quantile", quantile=0.8, early_stopping=True
)
scikit("histogram-binary", "HistGradientBoostingClassifier", inputs="named", target="yes_no")
scikit("histogram-categories", "HistGradientBoostingClassifier", inputs="categories", target="words")
scikit("histogram-codes", "HistGradientBoostingRegressor", inputs="codes", categorical_features=[2])


def _catboost(kind, **options):
    import catboost

    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return getattr(catboost, f"CatBoost{kind}")(
        **quiet | {"iterations": 4, "depth": 3, "learning_rate": 0.5} | options
    )


regressor, classifier, ranker = (
    partial(_add, "catboost", make=partial(_catboost, kind)) for kind in ("Regressor", "Classifier", "Ranker")
)
regressor("default", inputs="named", depth=None)
for loss in ("MAE", "Huber:delta=1", "Poisson", "Tweedie:variance_power=1.5", "RMSEWithUncertainty", "Cox"):
    regressor(loss.partition(":")[0], target="positive", loss_function=loss, learning_rate=0.2)
regressor("quantiles", loss_function="MultiQuantile:alpha=0.1,0.9")
regressor("targets", target="pair", loss_function="MultiRMSE")
regressor("nan-max", nan_mode="Max")
regressor("ignored", ignored_features=[1, 4], boosting_type="Ordered")
regressor("shrunk", model_shrink_rate=0.1, langevin=True)
regressor("depthwise", grow_policy="Depthwise")
regressor("one-hot", inputs="text", cat_features=["colour", "size"], one_hot_max_size=9)
regressor(
    "early-stop", iterations=20, early_stopping_rounds=3, fit=lambda x, y: {"eval_set": _disagreeing(x, y)}
)
classifier("binary", target="yes_no")
classifier("cross-entropy", target="share", loss_function="CrossEntropy")
classifier("focal", target="two", loss_function="Focal:focal_alpha=0.3;focal_gamma=2")
classifier("softmax", target="sparse_labels")
classifier("absent-class", target="sparse_labels", classes_count=11)
classifier("one-vs-all", target="words", loss_function="MultiClassOneVsAll")
classifier("multilabel", target="flags", loss_function="MultiLogloss")
classifier(
    "lossguide",
    inputs="text",
    target="words",
    grow_policy="Lossguide",
    cat_features=["colour", "size"],
    one_hot_max_size=9,
)
for loss in ("YetiRank", "PairLogit"):
    ranker(loss, target="three", loss_function=loss, fit=lambda x, y: {"group_id": _GROUPS})


for name, (inputs, target, steps) in composites.PIPELINES.items():
    _add("pipeline", name, lambda steps=steps: make_pipeline(*steps()), inputs, target)
for name, (inputs, target, make) in composites.ENSEMBLES.items():
    _add("ensemble", name, make, inputs, target)
