import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from support.surveys import OLOFSSON, OLOFSSON_STRATA, STEHMAN, STEHMAN_STRATA

from explorer import InputError
from explorer.analysis.accuracy.area import estimate_area


def test_estimates_match_olofsson_2014():
    areas = estimate_area(OLOFSSON, OLOFSSON_STRATA, pixel_size=30)
    assert areas.classes == tuple(OLOFSSON_STRATA)
    expected = {
        "accuracy": (0.9465, 0.0185, 4),
        "users": ([0.88, 0.7333, 0.9273, 0.9631], [0.074, 0.1008, 0.0397, 0.0205], 4),
        "producers": ([0.7487, 0.8472, 0.9345, 0.9616], [0.2133, 0.2544, 0.0343, 0.0184], 4),
        "area_ha": ([21158, 11686, 285770, 581386], [6158, 3756, 15510, 16282], 0),
    }
    for name, (values, margins, digits) in expected.items():
        estimate = getattr(areas, name)
        assert np.round(estimate.value, digits).tolist() == values
        assert np.round(1.96 * estimate.se, digits).tolist() == margins
    assert "21,158 ± 6,158" in repr(areas)


def test_estimates_match_stehman_2014():
    areas = estimate_area(STEHMAN, STEHMAN_STRATA)
    table = areas.scores().round(5)
    assert table.loc["A", ["share", "share_se"]].tolist() == [0.35, 0.08225]
    assert table.loc["C", ["share", "share_se"]].tolist() == [0.2, 0.06428]
    assert np.round(areas.accuracy, 5).tolist() == [0.63, 0.08464]
    assert table.loc["B", ["users", "users_se"]].tolist() == [0.57447, 0.12478]
    assert table.loc["B", ["producers", "producers_se"]].tolist() == [0.79412, 0.11655]
    assert table["area_ha"].isna().all()
    assert "no pixel size" in repr(areas)


def test_input_type_and_label_format_do_not_affect_estimates():
    samples = pd.DataFrame(STEHMAN).rename(columns=str.upper)
    samples["TRUTH"] = samples["TRUTH"].str.lower() + " "
    samples["STRATUM"] = samples["STRATUM"].astype(float)
    sizes = pd.Series(STEHMAN_STRATA)
    expected = estimate_area(STEHMAN, STEHMAN_STRATA).scores().to_numpy()
    for strata in (sizes, pd.DataFrame({"stratum": sizes.index, "pixels": sizes.to_numpy()})):
        np.testing.assert_array_equal(estimate_area(samples, strata).scores(), expected)


@pytest.mark.parametrize(
    ("cells", "expected_total"),
    [
        (("200,000", "3,200,000"), 3_400_000),
        (("200.000", "3.200.000"), 3_400_000),
        (("200 000", "3\u202f200\u202f000,0"), 3_400_000),
        (("2,00E+05", "1234,5"), 201_234.5),
        (("12.345", "2000"), 14_345),
        (("12.345", "2000.5"), 2012.845),
    ],
)
def test_pixel_counts_accept_locale_separators(cells, expected_total):
    areas = estimate_area({"truth": "abab", "pred": "aabb"}, dict(zip("ab", cells, strict=True)))
    assert areas.area_pixels.value.sum() == pytest.approx(expected_total)


def test_unsampled_stratum_preserves_only_users_accuracy():
    areas = estimate_area(OLOFSSON, OLOFSSON_STRATA | {"Water": 1000}, 30)
    assert np.isnan([areas.accuracy.value, *areas.area_ha.value, *areas.producers.value]).all()
    assert areas.users.value[0] == 0.88
    assert "undefined: no sample is in 'Water'" in repr(areas)
    assert areas.as_json()["accuracy"] == {"value": None, "se": None}


@pytest.mark.parametrize("row", [{"Water": 0}, {"Total": 10_000_000}])
def test_empty_stratum_and_total_row_are_ignored(row):
    areas = estimate_area(OLOFSSON, OLOFSSON_STRATA | row, 30)
    assert areas.as_json() == estimate_area(OLOFSSON, OLOFSSON_STRATA, 30).as_json()


def test_single_sample_stratum_has_undefined_standard_error():
    areas = estimate_area({"truth": "aacb", "pred": "aaab"}, {"a": 90, "b": 10})
    assert areas.share.value == pytest.approx([0.6, 0.1, 0.3])
    assert np.isnan(areas.share.se).all()
    assert areas.users.se[0] == pytest.approx(1 / 3)
    assert "'b': it has one sample" in repr(areas)
    assert "User's accuracy is undefined for 'c'" in repr(areas)


def test_fully_sampled_population_has_zero_standard_error():
    samples = {"truth": "abb", "pred": "aab", "stratum": "xxy"}
    areas = estimate_area(samples, {"x": 2, "y": 1})
    assert areas.accuracy == pytest.approx((2 / 3, 0))


@pytest.mark.parametrize(
    ("samples", "strata", "pixel_size", "message"),
    [
        ({"truth": "ab"}, {"a": 9}, 1, "missing column 'pred'"),
        ({"truth": "", "pred": ""}, {"a": 9}, 1, "no samples"),
        ({"truth": ["a", None], "pred": "aa"}, {"a": 9}, 1, "sample 2 has no 'truth'"),
        ({"truth": ["#REF!", "a"], "pred": "aa"}, {"a": 9}, 1, "sample 1 has no 'truth'"),
        ({"truth": "ab", "pred": "ab"}, {"a": 9}, 1, "Unknown stratum 'b'"),
        ({"truth": "ab", "pred": "aa"}, {"a": 0.4}, 1, "not a proportion"),
        ({"truth": "ab", "pred": "aa"}, {"a": -9}, 1, "invalid pixel count.*got -9"),
        ({"truth": "ab", "pred": "aa"}, {"a": "200.000"}, 1, "ambiguous pixel count '200.000'"),
        ({"truth": "ab", "pred": "aa"}, {"a": 9, "A": 9}, 1, "duplicate stratum 'a'"),
        ({"truth": "ab", "pred": "aa"}, {"a": 9}, 0, "Invalid pixel_size.*got 0"),
        ({"truth": range(300), "pred": "a" * 300}, {"a": 999}, 1, "limit is 255"),
        ({"truth": "ab", "pred": "a"}, {"a": 9}, 1, "columns of equal length"),
        ({"truth": "ab", "pred": "aa"}, {}, 1, "no strata"),
        ({"truth": "ab", "pred": "aa"}, {"a": 9, "": 9}, 1, "stratum 2 has no name"),
        ({"truth": "ab", "pred": "aa"}, {"a": None}, 1, "got an empty cell"),
        ({"truth": "ab", "pred": "aa"}, {"a": pd.NA}, 1, "invalid pixel count.*got <NA>"),
        ([1, 2], {"a": 9}, 1, "expected a table.*got list"),
        ({"truth": "ab", "pred": "aa", "Count": [5, 1]}, {"a": 9}, 1, "each row must be one"),
    ],
)
def test_invalid_input_raises_input_error(samples, strata, pixel_size, message):
    with pytest.raises(InputError, match=message):
        estimate_area(samples, strata, pixel_size)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(("first", "second"), [(1, 2), ("Mine", "Forest")])
def test_extra_column_that_fits_the_strata_is_rejected(tmp_path, as_file, first, second):
    rows = (
        [(first, first, first)] * 40 + [(first, second, first)] * 5 + [(second, second, first)] * 5
    )
    rows += [(first, first, second)] * 20 + [(second, second, second)] * 30
    table = pd.DataFrame(rows, columns=["truth", "pred", "zone"]).assign(id=range(100), year=1)

    def estimate_first_area(samples):
        if as_file:
            samples.to_csv(tmp_path / "samples.csv", index=False)
            samples = tmp_path / "samples.csv"
        result = estimate_area(samples, {first: 10_000, second: 990_000}).as_json()
        return result["classes"][str(first)]["area_pixels"]["value"]

    with pytest.raises(InputError, match=r"'zone'.*rename it to 'stratum'.*remove it"):
        estimate_first_area(table)
    by_zone = 10_000 * 45 / 50 + 990_000 * 20 / 50
    assert estimate_first_area(table.rename(columns={"zone": "stratum"})) == pytest.approx(by_zone)
    by_map_class = pytest.approx(10_000 + 990_000 * 5 / 40)
    assert estimate_first_area(table.drop(columns="zone")) == by_map_class
    assert estimate_first_area(table.assign(zone=table["pred"])) == by_map_class


def test_share_bounds_of_one_stratum_are_wilson_intervals():
    estimate = estimate_area({"truth": ["a"] * 47 + ["b"] * 3, "pred": ["a"] * 50}, {"a": 10**6})
    expected = [binomtest(count, 50).proportion_ci(method="wilson") for count in (47, 3)]
    np.testing.assert_allclose(estimate.share_bounds.T, expected, atol=1e-4)
