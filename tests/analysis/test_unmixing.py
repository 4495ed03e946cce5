import pickle

import numpy as np
import pytest
from support.fields import CODES, SPECTRA, write_fields
from support.unmixing_oracle import solve_pixel

import explorer
from explorer.analysis import unmixing
from explorer.core.errors import InputError
from explorer.features import unmixing as unmixing_features

TABLE = "name,blue,green,red,nir,swir1,swir2\nleaf,.03,.06,.04,.4,.2,.1\nsoil,.1,.2,.2,.25,.3,.3\n"
TABLE_SPECTRA = [[0.03, 0.06, 0.04, 0.4, 0.2, 0.1], [0.1, 0.2, 0.2, 0.25, 0.3, 0.3]]


@pytest.fixture
def engine(tmp_path):
    return explorer.open_dataset(write_fields(tmp_path / "data", noise=0.02)).model()


def test_default_endmembers_are_estimated_lazily_and_once(engine, monkeypatch):
    calls, estimate = [], unmixing_features.estimate_interior_endmembers
    monkeypatch.setattr(
        unmixing_features,
        "estimate_interior_endmembers",
        lambda context: calls.append(1) or estimate(context),
    )
    assert engine.registry.get_feature("unmixing_fraction_9").family == "Context"
    assert not calls
    engine.build_columns(["unmixing_purity", "unmixing_residual"])
    copy = pickle.loads(
        pickle.dumps(engine.registry.get_feature("unmixing_purity").compute.get_endmembers)
    )
    np.testing.assert_allclose(copy().spectra, SPECTRA + 0.1, atol=0.003)
    assert calls == [1]


def test_default_endmembers_exclude_boundary_and_cloudy_pixels(tmp_path):
    def contaminate_pixels(_, arrays):
        inner = np.isin(np.arange(36) % 12, range(2, 10))
        arrays["gt"][~(inner[:, None] & inner) & (arrays["gt"] == 1)] = -1
        core = np.isin(np.arange(36) % 12, range(4, 8))
        arrays["spectral"][..., ~(core[:, None] & core) & (arrays["gt"] == 1)] += 0.2
        arrays["spectral"][..., arrays["clarity"].sum(axis=0) > 1] += 0.3

    engine = explorer.open_dataset(
        write_fields(tmp_path, modify_arrays=contaminate_pixels, noise=0)
    ).model()
    np.testing.assert_allclose(unmixing.get_endmembers(engine).spectra, SPECTRA + 0.1, atol=1e-6)


def test_unmixing_features_match_reference_solver(engine):
    spectra = np.array(
        [engine.tile_reader.read_feature_values("t1", band)[5] for band in engine.schema.bands]
    ).T
    clear, endmembers = np.isfinite(spectra[:, 0]), unmixing.get_endmembers(engine).spectra
    expected = np.full((len(spectra), 3), np.nan)
    expected[clear] = [solve_pixel(spectrum, endmembers) for spectrum in spectra[clear]]
    fractions = np.array(
        [
            engine.tile_reader.read_feature_values("t1", f"unmixing_fraction_{code}")[5]
            for code in CODES
        ]
    )
    assert clear.any()
    np.testing.assert_allclose(fractions.T, expected, atol=1e-4)
    purity = engine.tile_reader.read_feature_values("t1", "unmixing_purity")
    np.testing.assert_allclose(purity[5], expected.max(axis=1), atol=1e-4)
    labelled = engine.build_mask("t1")
    assert (
        engine.count(["tile"], "unmixing_purity < 0.9375")[1]
        == (purity[labelled] < 0.9375).sum()
        > 0
    )


@pytest.mark.parametrize(
    ("modify_arrays", "reason"),
    [
        (lambda _, arrays: arrays.update(spectral=arrays["spectral"] - 0.5), "not reflectance"),
        (
            lambda _, arrays: arrays.update(spectral=arrays["spectral"][:1]),
            "at most 2 endmembers apart, not 3",
        ),
        (lambda _, arrays: arrays.pop("spectral"), "no spectral bands"),
    ],
)
def test_unavailable_unmixing_raises_with_reason(tmp_path, modify_arrays, reason):
    with pytest.raises(InputError, match=reason):
        explorer.open_dataset(write_fields(tmp_path, 1, modify_arrays)).count(["unmixing_purity"])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffLibrary, 2024\r\n\r\n" + TABLE.upper().replace("\n", "\r\n\r\n"),
        TABLE.replace(",", ";").replace(".", "0,"),
        "swir2\tnote\tblue\tgreen\tred\tnir\tswir1\n.1\t\t.03\t.06\t.04\t.4\t.2\n.3\tx\t.1\t.2\t.2\t.25\t.3",
    ],
)
def test_from_file_accepts_csv_dialects(engine, tmp_path, text):
    (tmp_path / "pure.csv").write_text(text, encoding="utf-8")
    endmembers = unmixing.from_file(engine, tmp_path / "pure.csv")
    assert endmembers.spectra.tolist() == TABLE_SPECTRA
    stem = unmixing.use_endmembers(engine, endmembers)
    total = sum(
        engine.tile_reader.read_feature_values("t0", f"{stem}_fraction_{number}")
        for number in (1, 2)
    )
    np.testing.assert_allclose(
        total[np.isfinite(engine.tile_reader.read_feature_values("t0", "nir"))], 1, atol=1e-6
    )
    assert engine.count([], f"{stem}_purity >= 0.5") == engine.count([], "nir > 0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("nir", "b8"), "needs the columns .*'nir'"),
        (TABLE.replace(".25", "n/a"), "'soil': 'nir' holds 'n/a'"),
        (TABLE.replace(".25", '"2,500"'), "ambiguous"),
        (TABLE.replace(",.25", ""), "has 6 cells"),
        (TABLE.replace("soil", "leaf"), "repeats the endmember"),
        (TABLE + "twin,.1,.2,.2,.25,.3,.3", "not unique"),
        (TABLE.splitlines()[0], "at least two"),
        ("", "is empty"),
    ],
)
def test_invalid_endmember_file_raises(engine, text, message):
    with pytest.raises(InputError, match=rf"pure\.csv: .*{message}"):
        unmixing.from_table(engine, text.encode(), "pure.csv")


def test_from_selection_returns_class_medians(engine):
    where = "truth == 4 and tile == 't2' and nir > 0.4"
    endmembers, defaults = unmixing.from_selection(engine, where), unmixing.get_endmembers(engine)
    expected = [
        np.median(
            engine.tile_reader.read_feature_values("t2", band)[engine.build_mask("t2", where)]
        )
        for band in engine.schema.bands
    ]
    np.testing.assert_allclose(endmembers.spectra[1], expected)
    np.testing.assert_array_equal(endmembers.spectra[[0, 2]], defaults.spectra[[0, 2]])
    assert unmixing.from_selection(engine, "truth != 4").valid_mask.tolist() == [True, False, True]
    with pytest.raises(InputError, match="No selected pixel"):
        unmixing.from_selection(engine, "nir > 5")
