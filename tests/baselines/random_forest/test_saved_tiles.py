"""`train` and `predict` keep the unobserved dates and the georeferencing of native tiles."""

import numpy as np
from support import formats as f

import explorer


def test_unobserved_dates_and_grids_survive_training_and_prediction(tmp_path, run_cli):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, (20, 16, 16))
    clouds = np.zeros((20, 3, 16, 16))
    clouds[1, 1, :8], clouds[1, 2, 4:] = np.nan, 1  # only a tile that opening does not sample
    image = np.broadcast_to(0.1 + 0.5 * truth[:, None, None], (20, 2, 3, 16, 16)).copy()
    image[1, :, 1, :8] = 9 * (1 - truth[1, :8])  # gives the wrong class unless it is excluded
    transforms = [f.make_transform(f.WEST + 1000 * index) for index in range(20)]
    source, trained, predicted = (tmp_path / name / "model" for name in ("a", "b", "c"))
    with explorer.TileWriter(source) as writer:
        writer.write_batch(
            truth, truth, image=image, clouds=clouds, crs=f.UTM, transforms=transforms
        )
    for arguments in (
        ("train", "forest", source, "--trees", "5", "--out", trained),
        ("predict", trained, source, "--out", predicted),
    ):
        result = run_cli(*arguments)
        assert result.exit_code == 0, result.stderr
    for directory in (trained, predicted):
        with np.load(directory / "tile_0001.npz") as tile:
            np.testing.assert_array_equal(tile["clarity"], clouds[1])
            np.testing.assert_array_equal(tile["pred"], truth[1])
        source = explorer.open_dataset(directory).sources[0]
        np.testing.assert_array_equal(source.open_tile("tile_0001").unobserved, np.isnan(clouds[1]))
        assert source.get_footprint("tile_0001").transform == transforms[1][:6]
