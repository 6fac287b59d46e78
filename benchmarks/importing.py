"""How long a million nodes take to import from each format, and how soon a bad file is refused.

    python benchmarks/importing.py

Each file is opened by a fresh process, so its time includes Python's start and any library that is needed.
"""

import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

NODES = 1_000_000
LIMITS = {"imported": (5.0, None), "refused": (2.0, 500)}
"""Seconds and megabytes."""
OPEN = """
import sys
from watchybench import errors, importers
try:
    print("imported", f"{importers.load(sys.argv[1]).model.nodes:,} nodes")
except errors.InputError as error:
    print("refused", str(error).replace(sys.argv[1], "it"))
"""


def large_models(folder: Path) -> None:
    """Each library trains a few trees, which are then repeated."""
    import catboost
    import lightgbm
    import numpy as np
    import skops.io
    import xgboost
    from sklearn.ensemble import RandomForestRegressor

    x, y = np.random.default_rng(0).normal(size=(5000, 30)), np.random.default_rng(1).normal(size=5000)

    document = json.loads(xgboost.train({"max_depth": 8}, xgboost.DMatrix(x, y), 10).save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    trees = model["trees"] * (NODES // sum(len(tree["parents"]) for tree in model["trees"]) + 1)
    model |= {"trees": [tree | {"id": i} for i, tree in enumerate(trees)], "tree_info": [0] * len(trees)}
    model["iteration_indptr"] = list(range(len(trees) + 1))
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    booster = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
    for suffix in ("json", "ubj"):
        booster.save_model(folder / f"xgboost.{suffix}")

    text = lightgbm.train({"num_leaves": 63, "verbose": -1}, lightgbm.Dataset(x, y), 10).model_to_string()
    start, end = text.index("Tree=0"), text.index("end of trees")
    text = re.sub("tree_sizes=.*\n", "", text[:start]) + text[start:end] * (NODES // 1250) + text[end:]
    (folder / "lightgbm.txt").write_text(text)
    (folder / "cyclic.txt").write_text(re.sub(r"left_child=\S+", "left_child=0", text, count=1))

    forest = RandomForestRegressor(1, max_features=1, random_state=0).fit(x, y)
    (tree,) = forest.estimators_
    forest.estimators_ = [copy.deepcopy(tree) for _ in range(NODES // tree.tree_.node_count + 1)]
    skops.io.dump(forest, folder / "sklearn.skops")

    symmetric = catboost.CatBoostRegressor(10, verbose=0, allow_writing_files=False).fit(x, y)
    symmetric = catboost.sum_models([symmetric] * (NODES // 1270 + 1))
    for suffix in ("cbm", "json"):
        symmetric.save_model(str(folder / f"catboost.{suffix}"), format=suffix)

    def node(side: str, depth: int) -> str:
        fields = f'pos="{side}" NCoef="0" IVar="0" Cut="{depth / 7}" cType="1" res="{1 / 7}" purity="0.5"'
        if depth == 6:
            return f'<Node {fields} nType="1"/>\n'
        return f'<Node {fields} nType="0">\n{node("l", depth + 1)}{node("r", depth + 1)}</Node>\n'

    count = NODES // 127 + 1
    (folder / "tmva.xml").write_text(
        '<MethodSetup Method="BDT::">'
        '<GeneralInfo><Info name="AnalysisType" value="Classification"/></GeneralInfo>'
        f'<Variables><Variable Expression="x" Label="x"/></Variables><Weights NTrees="{count}">'
        + f'<BinaryTree boostWeight="1">{node("s", 0)}</BinaryTree>' * count
        + "</Weights></MethodSetup>"
    )

    deep = 100_000
    tree = model["trees"][0] | {
        key: [0] * (2 * deep + 1)
        for key in ("split_indices", "split_conditions", "default_left", "sum_hessian")
    }
    for side, step in (("left_children", 1), ("right_children", 2)):
        tree[side] = [i + step if i % 2 == 0 and i < 2 * deep else -1 for i in range(2 * deep + 1)]
    tree["tree_param"] = tree["tree_param"] | {"num_nodes": str(2 * deep + 1)}
    model["trees"], model["gbtree_model_param"]["num_trees"] = [tree], "1"
    (folder / "deep.json").write_text(json.dumps(document))


def files(folder: Path) -> Iterator[tuple[Path, str]]:
    subprocess.run([sys.executable, __file__, str(folder)], check=True)
    bad = [folder / "cyclic.txt", folder / "deep.json"]
    for path in sorted(set(folder.iterdir()) - set(bad)):
        yield path, "imported"
        os.truncate(path, path.stat().st_size * 9 // 10)
        yield path.rename(path.with_name(f"cut-{path.name}")), "refused"
    (oversized := folder / "oversized.json").write_text("{")
    os.truncate(oversized, 1 << 32)
    for path in (*bad, oversized):
        yield path, "refused"


def main() -> int:
    misses = 0
    print(f"{'file':18} {'wall s':>6} {'CPU s':>6} {'MB':>5}")
    with tempfile.TemporaryDirectory() as folder:
        for path, wanted in files(Path(folder)):
            start = time.perf_counter()
            with subprocess.Popen(
                [sys.executable, "-c", OPEN, path], stdout=subprocess.PIPE, text=True
            ) as child:
                usage = os.wait4(child.pid, 0)[2]
                said = child.communicate()[0].strip()
            seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss / 1000
            most_seconds, most_megabytes = LIMITS[wanted]
            met = (
                said.startswith(wanted)
                and seconds < most_seconds
                and megabytes < (most_megabytes or float("inf"))
            )
            misses += not met
            figures = f"{seconds:6.2f} {usage.ru_utime + usage.ru_stime:6.2f} {megabytes:5.0f}"
            print(f"{path.name:18} {figures} {'' if met else 'MISSED '}{said}", flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(large_models(Path(sys.argv[1])) if sys.argv[1:] else main())
