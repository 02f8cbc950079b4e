"""Each command of ``eigenmeans`` on a CSV file, and the equivalent pandas and scikit-learn script."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .api_fixture import ApiFixture

MAX_K = 10  # the largest K that choose_k and choose-k try
ARGUMENTS = {
    "cluster": "cluster input.csv -k {k} --save model.npz",
    "choose-k": f"choose-k input.csv --max-k {MAX_K}",
    "pca": "pca input.csv --components {k}",
    "apply": "apply model.npz input.csv",
}
PEER_SCRIPT = """
import joblib
import pandas as pd
from sklearn.preprocessing import StandardScaler

table = pd.read_csv("input.csv")
X = table.drop(columns=["id", "region"])
{steps}
table.to_csv("output.csv", index=False)
"""
PEER_STEPS = {
    "cluster": """
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

model = make_pipeline(StandardScaler(), KMeans({k}, random_state=0))
table["cluster"] = model.fit_predict(X)
joblib.dump(model, "model.joblib")
""",
    "choose-k": f"""
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score

X = StandardScaler().fit_transform(X)
fits = [KMeans(k, random_state=0).fit_predict(X) for k in range(2, {MAX_K} + 1)]
table["cluster"] = max(fits, key=lambda labels: calinski_harabasz_score(X, labels))
""",
    "pca": """
from sklearn.decomposition import PCA

table = table.join(PCA({k}).set_output(transform="pandas").fit_transform(StandardScaler().fit_transform(X)))
""",
    "apply": 'table["cluster"] = joblib.load("model.joblib").predict(X)',
}


def _write_input_csv(fixture: ApiFixture) -> None:
    """Write input.csv, with an ID column, a text column and the columns of ``fixture.X``."""
    import pandas as pd

    table = pd.DataFrame(fixture.X.round(4)).add_prefix("x")
    table.insert(0, "region", np.random.default_rng(0).choice(["north", "south", "east", "west"], len(table)))
    table.to_csv(fixture.directory / "input.csv", index_label="id")


def prepare_command(command: str, fixture: ApiFixture) -> Callable[[], Any]:
    """Return a function that runs `command` in a subprocess, so that its time includes startup."""
    if not (fixture.directory / "input.csv").exists():
        _write_input_csv(fixture)
    if command == "apply":
        prepare_command("cluster", fixture)()
    if fixture.is_eigenmeans:
        command_arguments = ARGUMENTS[command].format(k=fixture.k).split()
        arguments = ["-m", "eigenmeans.cli", *command_arguments, "-o", "output.csv"]
    else:
        arguments = ["-c", PEER_SCRIPT.format(steps=PEER_STEPS[command].format(k=fixture.k))]
    return partial(
        subprocess.run, [sys.executable, *arguments], cwd=fixture.directory, check=True, capture_output=True
    )
