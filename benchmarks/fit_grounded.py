"""Fit the weights of `grounded` on half of the topics: python benchmarks/fit_grounded.py DATA"""

import sys
from pathlib import Path

from halves import SETS, half
from sklearn.linear_model import LogisticRegression

from factloom.annotators.grounded.annotator import Grounded
from factloom.annotators.grounded.features import WEIGHTS, Measured
from factloom.schemas.config import Config
from factloom.store.files import write_json


def main(data: Path) -> None:
    rows, truth, weights = [], [], []
    with Grounded(Config()) as grounded:
        for name in SETS:
            cases = half(data, name, fitted=True)
            labels = [case.hallucinated for case in cases]
            for index, found in grounded.measure([case.sentence for case in cases]):
                if isinstance(found, Measured):
                    rows.append(found.features)
                    truth.append(labels[index])
                    # Both classes of each set weigh the same, so that one threshold serves any base rate.
                    weights.append((150 if name == "wice" else 300) / labels.count(labels[index]))
    model = LogisticRegression(C=0.5).fit([list(row.values()) for row in rows], truth, weights)
    fitted = dict(zip(["bias", *rows[0]], [*model.intercept_, *model.coef_[0]], strict=True))
    write_json(WEIGHTS, {name: round(float(value), 3) for name, value in fitted.items()})
    print(WEIGHTS.read_text())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
