import numpy as np
import pytest
from support.oracle import make_random_tile

from explorer.review.store import ReviewFile


@pytest.fixture(scope="session")
def two_model_directory(tmp_path_factory):
    """Tiles of the model "a", which has probabilities, and "b", which has none."""
    directory = tmp_path_factory.mktemp("two_models") / "data"
    for model in ("a", "b"):
        (directory / model).mkdir(parents=True)
    for index in range(3):
        rng = np.random.default_rng(index)
        tile = make_random_tile(rng, (48, 48))
        # Both models miss two objects of equal size.
        for rows in (slice(4, 12), slice(32, 40)):
            tile["gt"][rows.start - 1 : rows.stop + 1, 3:13] = 0
            tile["gt"][rows, 4:12], tile["pred"][rows, 4:12] = 1, 2
        prob = rng.dirichlet(np.ones(4), (48, 48)).transpose(2, 0, 1).astype(np.float32)
        np.savez(directory / "a" / f"tile_{index}.npz", **tile, prob=prob)
        np.savez(directory / "b" / f"tile_{index}.npz", **tile)
    return directory


@pytest.fixture
def review_file(two_model_directory):
    """The review list of `launch_two_models`, initially empty."""
    path = two_model_directory.with_name("review.json")
    path.unlink(missing_ok=True)
    return ReviewFile(path)


@pytest.fixture
def launch_two_models(launch_app, two_model_directory, review_file):
    """`launch_two_models(tab="Tile")` opens a page of one shared server."""
    return lambda **query: launch_app(two_model_directory, "--review", review_file.path, **query)
