"""Reference unmixing of a single pixel with SLSQP."""

import numpy as np
from scipy.optimize import minimize


def solve_pixel(spectrum, endmembers, tolerance=1e-14):
    endmember_count = len(endmembers)
    return minimize(
        lambda fractions: ((fractions @ endmembers - spectrum) ** 2).sum(),
        np.full(endmember_count, 1 / endmember_count),
        jac=lambda fractions: 2 * endmembers @ (fractions @ endmembers - spectrum),
        method="SLSQP",
        bounds=[(0, 1)] * endmember_count,
        constraints={
            "type": "eq",
            "fun": lambda fractions: fractions.sum() - 1,
            "jac": np.ones_like,
        },
        tol=tolerance,
    ).x
