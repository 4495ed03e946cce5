import tarfile
from pathlib import PurePosixPath

import pytest

from explorer.baselines import cnn

CLASSES = ("Forest", "Industrial", "River")
IMAGES_PER_CLASS = 100


@pytest.fixture(scope="session")
def image_directory(shared_data_directory, tmp_path_factory):
    """300 real EuroSAT patches."""
    root = tmp_path_factory.mktemp("patches")
    remaining_names = {
        f"{name}_{number}.jpg" for name in CLASSES for number in range(1, IMAGES_PER_CLASS + 1)
    }
    for name in CLASSES:
        (root / name).mkdir()
    with tarfile.open(shared_data_directory / "eurosat" / "EuroSAT_RGB.tar.gz", "r|gz") as archive:
        for member in archive:
            path = PurePosixPath(member.name)
            if path.name in remaining_names:
                data = archive.extractfile(member).read()
                (root / path.parent.name / path.name).write_bytes(data)
                remaining_names.remove(path.name)
            if not remaining_names:
                break
    return root


@pytest.fixture(scope="session")
def fast_settings():
    return cnn.Settings(epochs=12, batch_size=16, image_size=32)


@pytest.fixture(scope="session")
def trained_run(image_directory, fast_settings, tmp_path_factory):
    return cnn.train(image_directory, tmp_path_factory.mktemp("run"), fast_settings)


@pytest.fixture(scope="session")
def classifier(trained_run):
    return cnn.load(trained_run.directory)
