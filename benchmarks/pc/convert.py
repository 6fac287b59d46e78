"""One forest in each peer's format, with float32 thresholds that give the same leaves and no link."""

from typing import Any

import numpy as np

from watchybench.model.arrays import Doubles, Rows
from watchybench.model.forest import LEAF, Forest
from watchybench.model.narrowing import float32_thresholds

_FLOAT_MAX = np.finfo(np.float32).max


def _thresholds(forest: Forest) -> Rows:
    """The least value that goes right."""
    return np.nan_to_num(float32_thresholds(forest.threshold), nan=_FLOAT_MAX)


def _spans(forest: Forest) -> list[range]:
    return list(map(range, forest.roots, [*forest.roots[1:], forest.nodes]))


def last_outputs(forest: Forest) -> int:
    """For peers whose leaves are scalars. Of two classes' shares, they are asked for the second only."""
    return forest.signature.outputs if forest.width == 1 else 1


def _scalar_leaves(forest: Forest) -> Doubles:
    """With the base added to the first round of trees."""
    values = forest.value[:, -1].copy()
    outputs = last_outputs(forest)
    for span, base in zip(_spans(forest), forest.base[-outputs:], strict=False):
        values[span] += base
    return values


def lightgbm_text(forest: Forest) -> str:
    outputs, features = last_outputs(forest), len(forest.signature.features)
    by_set = set(forest.feature[list(forest.category_sets)].tolist())
    blocks: list[dict[str, Any]] = [
        {
            "tree\nversion": "v4",
            "num_class": outputs,
            "num_tree_per_iteration": outputs,
            "max_feature_idx": features - 1,
            "tree_sizes": [0] * forest.trees,
            "objective": "regression" if outputs == 1 else f"multiclass num_class:{outputs}",
            "feature_infos": ["0:1" if feature in by_set else "[0:1]" for feature in range(features)],
        }
    ]
    below = np.nextafter(_thresholds(forest), np.float32(-np.inf)).astype(np.float64)
    values = _scalar_leaves(forest)
    for number, span in enumerate(_spans(forest)):
        tests = [node for node in span if forest.feature[node] != LEAF]
        leaves = [node for node in span if forest.feature[node] == LEAF]
        place = {node: i for i, node in enumerate(tests)} | {node: ~i for i, node in enumerate(leaves)}
        sets = {node: i for i, node in enumerate(node for node in tests if node in forest.category_sets)}
        blocks.append(
            {
                "Tree": number,
                "num_leaves": len(leaves),
                "num_cat": len(sets),
                "split_feature": forest.feature[tests].tolist(),
                "threshold": [sets.get(node, below[node].item()) for node in tests],
                "decision_type": [
                    9 if node in sets else 8 + 2 * int(forest.missing_left[node]) for node in tests
                ],
                "left_child": [place[node] for node in forest.left[tests]],
                "right_child": [place[node] for node in forest.right[tests]],
                "leaf_value": values[leaves].tolist(),
                "cat_boundaries": list(range(len(sets) + 1)),
                "cat_threshold": [sum(1 << code for code in forest.category_sets[node]) for node in sets],
            }
        )

    def line(key: str, value: Any) -> str:
        return f"{key}={' '.join(map(str, value)) if isinstance(value, list) else value}\n"

    text = "\n".join("".join(line(*item) for item in block.items()) for block in blocks)
    return f"{text}\nend of trees\n\nend of parameters\n\npandas_categorical:null\n"


def onnx_bytes(forest: Forest, trees: int | None = None) -> bytes:
    """The first `trees`, or with 0 a lone leaf. A category set is a chain of equality tests."""
    from onnx import TensorProto, helper

    thresholds = _thresholds(forest).tolist()
    nodes: list[tuple[Any, ...]] = []
    targets: list[tuple[Any, ...]] = []
    for tree, span in enumerate(_spans(forest)[:trees]):
        first, links = span.start, []
        for node in span:
            here, feature = node - first, int(forest.feature[node])
            left, right = int(forest.left[node]) - first, int(forest.right[node]) - first
            missing = int(forest.missing_left[node])
            if feature == LEAF:
                nodes.append((tree, here, 0, "LEAF", 0.0, 0, 0, 0))
                values = enumerate(forest.value[node].tolist(), int(forest.tree_output[tree]))
                targets += [(tree, here, output, value) for output, value in values]
            elif codes := forest.category_sets.get(node):
                for code in codes:
                    after = right if code == codes[-1] else len(span) + len(links) + (here >= len(span))
                    link = (tree, here, feature, "BRANCH_EQ", float(code), left, after, missing)
                    (links if here >= len(span) else nodes).append(link)
                    here = after
            else:
                nodes.append((tree, here, feature, "BRANCH_LT", thresholds[node], left, right, missing))
        nodes += links
    node_fields = "treeids nodeids featureids modes values truenodeids falsenodeids missing_value_tracks_true"
    columns = {
        f"{kind}_{field}": list(column)
        for kind, fields, records in (
            ("nodes", node_fields, nodes or [(0, 0, 0, "LEAF", 0.0, 0, 0, 0)]),
            ("target", "treeids nodeids ids weights", targets or [(0, 0, 0, 0.0)]),
        )
        for field, column in zip(fields.split(), zip(*records, strict=True), strict=True)
    }
    outputs = forest.signature.outputs
    operator = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=outputs,
        base_values=forest.base.tolist(),
        **columns,
    )
    shapes = {"x": len(forest.signature.features), "y": outputs}
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, n]) for name, n in shapes.items())
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(helper.make_graph([operator], "forest", [x], [y]), opset_imports=versions)
    model.ir_version = 8
    return bytes(model.SerializeToString())


def ydf_columns(forest: Forest, rows: Rows) -> dict[str, Any]:
    """YDF takes a table by columns, and a category as text."""
    by_set = set(forest.feature[list(forest.category_sets)].tolist())
    return {
        f"x{feature}": np.where(np.isnan(column), "", np.nan_to_num(column).astype(int).astype(str)).astype(
            bytes
        )
        if feature in by_set
        else np.ascontiguousarray(column)
        for feature, column in enumerate(rows.T)
    }


def ydf_model(forest: Forest, rows: Rows) -> Any:
    """A throwaway model of `rows` whose trees are replaced.

    Where the rows have no missing value, a test sends one where it sends the mean, which is what YDF's
    fastest engines require.
    """
    import ydf

    outputs = last_outputs(forest)
    columns = ydf_columns(forest, rows)
    used = {f"x{feature}": feature for feature in np.unique(forest.feature).tolist() if feature != LEAF}
    learner = ydf.GradientBoostedTreesLearner(
        label="y",
        features=list(used),
        task=ydf.Task.REGRESSION if outputs == 1 else ydf.Task.CLASSIFICATION,
        num_trees=1,
        max_depth=2,
        validation_ratio=0.0,
        apply_link_function=False,
        min_vocab_frequency=1,
        num_threads=1,
    )
    model = learner.train(columns | {"y": np.arange(len(rows)) % max(2, outputs)}, verbose=0)
    specs = model.data_spec().columns
    attribute = {used[spec.name]: place for place, spec in enumerate(specs) if spec.name in used}
    thresholds, values = _thresholds(forest).tolist(), _scalar_leaves(forest).tolist()
    has_missing = np.isnan(rows).any(axis=0)

    def built(node: int) -> Any:
        feature = int(forest.feature[node])
        if feature == LEAF:
            return ydf.tree.Leaf(ydf.tree.RegressionValue(value=values[node], num_examples=1))
        spec = specs[attribute[feature]]
        left, right = built(forest.left[node]), built(forest.right[node])
        missing_left = bool(forest.missing_left[node])
        if node in forest.category_sets:
            items = spec.categorical.items
            mask = [items[str(code)].index for code in forest.category_sets[node] if str(code) in items]
            missing = missing_left if has_missing[feature] else spec.categorical.most_frequent_value in mask
            test = ydf.tree.CategoricalIsInCondition(missing, 0.0, attribute[feature], mask)
            return ydf.tree.NonLeaf(condition=test, pos_child=left, neg_child=right)
        limit = thresholds[node]
        missing = not missing_left if has_missing[feature] else bool(np.float32(spec.numerical.mean) >= limit)
        test = ydf.tree.NumericalHigherThanCondition(missing, 0.0, attribute[feature], limit)
        return ydf.tree.NonLeaf(condition=test, pos_child=right, neg_child=left)

    while model.num_trees():
        model.remove_tree(0)
    for root in forest.roots:
        model.add_tree(ydf.tree.Tree(built(root)))
    model.set_initial_predictions([0.0] * outputs)
    return model
