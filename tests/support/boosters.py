"""Real XGBoost boosters with random trees, so that XGBoost judges shapes that training seldom gives."""

import json

import numpy as np
import xgboost
from hypothesis import strategies as st

_TINY, _HUGE = float(np.finfo(np.float32).smallest_subnormal), float(np.finfo(np.float32).max)
_AWKWARD = [0.0, -0.0, _TINY, -_TINY, 1e-40, -1e-40, 3e-7, 1.0, -1.0, -2.5, 1e30, _HUGE, -_HUGE]


def tree_document(left, right, feature, number, missing_left, features, sets=None):
    """One tree as XGBoost stores it. `number` is a test's threshold or a leaf's value."""
    sets, count = sets or {}, len(left)
    parents = [2**31 - 1] * count
    for node, children in enumerate(zip(left, right, strict=True)):
        for child in children:
            if 0 <= child < count:
                parents[child] = node
    sizes = [len(codes) for codes in sets.values()]
    return {
        "left_children": list(map(int, left)),
        "right_children": list(map(int, right)),
        "parents": parents,
        "split_indices": list(map(int, feature)),
        "split_conditions": list(map(float, number)),
        "default_left": list(map(int, missing_left)),
        "split_type": [int(node in sets) for node in range(count)],
        "base_weights": [0.0] * count,
        "loss_changes": [0.0] * count,
        "sum_hessian": [1.0] * count,
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": [sum(sizes[:i]) for i in range(len(sizes))],
        "categories_sizes": sizes,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(features),
            "num_nodes": str(count),
            "size_leaf_vector": "1",
        },
    }


def model_document(trees, features, classes=0, base_score=0.5):
    """A regression if `classes` is 0. With three classes or more, trees take the classes in turn."""
    groups = classes if classes > 2 else 1
    objective = {"name": "binary:logistic" if classes else "reg:squarederror"}
    objective["reg_loss_param"] = {"scale_pos_weight": "1"}
    if groups > 1:
        objective = {"name": "multi:softprob", "softmax_multiclass_param": {"num_class": str(classes)}}
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, groups)),
        "tree_info": [i % groups for i in range(len(trees))],
        "trees": [tree | {"id": i} for i, tree in enumerate(trees)],
    }
    sizes = {"num_class": str(groups if groups > 1 else 0), "num_feature": str(features), "num_target": "1"}
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": sizes | {"base_score": repr(base_score), "boost_from_average": "1"},
        "objective": objective,
    }
    return {"learner": learner, "version": [2, 1, 0]}


def booster_of(document):
    return xgboost.Booster({"verbosity": 0}, model_file=bytearray(json.dumps(document).encode()))


def _random_tree(rng, pools, depth, categorical):
    nodes, sets, depths = [], {}, [0]
    for node, level in enumerate(depths):
        if level == depth or rng.random() < 0.05 + 0.06 * level:
            value = rng.choice([0.0, 0.25]) if rng.random() < 0.2 else rng.normal()
            nodes.append((-1, -1, 0, np.float32(value), 0))
            continue
        feature = rng.integers(len(pools))
        if feature < categorical:
            sets[node] = sorted(
                rng.choice([0, 1, 2, 3, 5, 31, 32, 64, 70], rng.integers(1, 5), False).tolist()
            )
        nodes.append((len(depths), len(depths) + 1, feature, rng.choice(pools[feature]), rng.integers(2)))
        depths += [level + 1] * 2
    return tree_document(*zip(*nodes, strict=True), len(pools), sets)


def random_booster(seed, *, features=4, classes=0, rounds=4, depth=4, categorical=0, thresholds=8):
    """Each feature draws on `thresholds` values, so tests repeat. The first `categorical` have category
    sets."""
    rng = np.random.default_rng(seed)
    awkward = rng.random((features, thresholds)) < 0.4
    pools = np.where(awkward, rng.choice(_AWKWARD, awkward.shape), rng.normal(0, 3, awkward.shape)).astype(
        np.float32
    )
    trees = [
        _random_tree(rng, pools, depth, categorical) for _ in range(rounds * (classes if classes > 2 else 1))
    ]
    return booster_of(model_document(trees, features, classes, float(rng.choice([0.5, 0.25, 0.9]))))


def boosters(*, categorical=False):
    """A Hypothesis strategy: regressions and classifiers of two to five classes."""
    return st.builds(
        random_booster,
        st.integers(0, 2**32),
        features=st.integers(1, 6),
        classes=st.sampled_from([3, 0, 2, 5]),
        rounds=st.integers(1, 6),
        depth=st.sampled_from([4, 3, 5, 2, 1]),
        categorical=st.integers(0, 2 if categorical else 0),
    )


def chain_document(depth):
    """One tree `depth` levels deep, whose leaf is the whole part of x, from 0 up to `depth`."""
    nodes = []
    for level in range(depth):
        nodes += [(2 * level + 1, 2 * level + 2, 0, level + 1, level % 2), (-1, -1, 0, level, 0)]
    nodes.append((-1, -1, 0, depth, 0))
    return model_document([tree_document(*zip(*nodes, strict=True), 1)], 1, base_score=0.0)
