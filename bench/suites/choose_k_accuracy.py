"""How often each criterion of ``choose_k`` finds the accepted K, on real, planted and unclustered data."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

import eigenmeans as em

from ..datasets.known_k import KnownK, generate_mixture, generate_unclustered, load_real_sets

CRITERIA = ("auto", "elbow", "calinski_harabasz", "bic", "gap", "silhouette")
MAX_GAP_CLUSTERS = 25  # above which the eleven further sweeps of the gap statistic take too long


def evaluate_criteria(case: KnownK, criteria: Sequence[str]) -> list[float]:
    """Return whether each criterion finds an accepted K among 1 to K + 10, or NaN if it is skipped."""
    k = max(case.accepted_ks)
    return [
        np.nan
        if name == "gap" and k > MAX_GAP_CLUSTERS
        else em.choose_k(case.X, range(1, k + 11), name, random_state=0).k in case.accepted_ks
        for name in criteria
    ]


def evaluate_default_fit(case: KnownK) -> float:
    """Return whether a default fit is within 0.5% of Lloyd's iteration from the planted means, or NaN."""
    if case.labels is None:
        return np.nan
    k = max(case.accepted_ks)
    means = np.array([case.X[case.labels == label].mean(axis=0) for label in range(k)])
    reference_inertia = em.KMeans(k, init=means).fit(case.X).inertia_
    return em.KMeans(k, random_state=0).fit(case.X).inertia_ < 1.005 * reference_inertia


def main() -> None:
    """Print the hit rates as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--sets",
        type=int,
        default=100,
        help="the number of mixtures; there are 2.4 times as many unclustered",
    )
    add("--first-seed", type=int, default=10_000, help="auto was tuned on seeds below 10,000")
    add("--criteria", nargs="+", choices=CRITERIA, default=CRITERIA)
    add("--public", type=Path, nargs="+", default=[], help="directories with public sets; see known_k.py")
    options = parser.parse_args()

    first = options.first_seed
    cases = chain(
        load_real_sets(options.public),
        map(generate_mixture, range(first, first + options.sets)),
        map(generate_unclustered, range(first, first + options.sets * 12 // 5)),
    )
    table = defaultdict(list)
    for case in cases:
        hits = [*evaluate_criteria(case, options.criteria), evaluate_default_fit(case)]
        for group in case.groups:
            table[group].append(hits)
    print("| Data | Sets |", " | ".join(options.criteria), "| default fit |")
    print("|---|" + "--:|" * (len(options.criteria) + 2))
    for group, rows in sorted(table.items()):
        rates = (
            "-" if np.isnan(column).all() else f"{np.nanmean(column):.0%}" for column in np.transpose(rows)
        )
        print(f"| {group} | {len(rows)} |", " | ".join(rates), "|")


if __name__ == "__main__":
    main()
