"""The worked examples of Olofsson et al. (2014) and Stehman (2014)."""

OLOFSSON_STRATA = {
    "Deforestation": 200_000,
    "Forest gain": 150_000,
    "Stable forest": 3_200_000,
    "Stable non-forest": 6_450_000,
}
# Rows are map classes and columns are reference classes, as in the paper.
_OLOFSSON_COUNTS = ((66, 0, 5, 4), (0, 55, 8, 12), (1, 0, 153, 11), (2, 1, 9, 313))
_OLOFSSON_PAIRS = [
    (truth, pred)
    for pred, row in zip(OLOFSSON_STRATA, _OLOFSSON_COUNTS, strict=True)
    for truth, count in zip(OLOFSSON_STRATA, row, strict=True)
    for _ in range(count)
]
OLOFSSON = {
    "truth": [truth for truth, _ in _OLOFSSON_PAIRS],
    "pred": [pred for _, pred in _OLOFSSON_PAIRS],
}

STEHMAN_STRATA = {1: 40_000, 2: 30_000, 3: 20_000, 4: 10_000}
STEHMAN = {
    "truth": list("AAAAACBABC" + "ABBBBBAABB" + "CCCCCDDBBA" + "DDDDDDDCCB"),
    "pred": list("AAAAAAABBB" + "ABBBBBBBBB" + "BBCCCCCCBB" + "DDDDDDDDDD"),
    "stratum": [stratum for stratum in STEHMAN_STRATA for _ in range(10)],
}
