import json
import zipfile
from io import BytesIO
from types import SimpleNamespace

import pandas as pd
import pytest
from support.export_data import write_sample

from explorer.ui import export_menu
from explorer.ui.update_scheduler import UpdateScheduler
from explorer.views.explore.matrix import Matrix


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("menu") / "sample")


def test_menu_entries_download_files_and_unlisted_targets_are_ignored(
    sample, tmp_path, monkeypatch
):
    state = sample.create_state(
        where="truth == 3 and cloudy_dates > 1", review_path=tmp_path / "r.json"
    )
    downloads, clipboard = {}, []
    browser = SimpleNamespace(
        download_file=downloads.__setitem__, copy_to_clipboard=clipboard.append, owns_page=True
    )
    menu = export_menu.ExportMenu(state, browser, UpdateScheduler(state))
    sections = menu.build_menu([SimpleNamespace(view=Matrix(state))]).sections
    actions = [action for entries in sections.values() for _, action in entries]
    targets = [action.removeprefix("export:") for action in actions]
    for target in [*targets, "../x.html", "figure:none.png", "matrix.exe"]:
        if target != "report.pdf":  # slow, and covered in tests/export
            menu.start_export(target)
    file_names = {f"net-{target.removeprefix('figure:')}" for target in targets}
    assert downloads.keys() == file_names - {"net-link", "net-python", "net-report.pdf"}
    assert clipboard[0] is None and "open_dataset" in clipboard[1]
    scope_matrix = sample.compute_matrix(
        sample.compute_masks(lambda truth, pred, cloudy: cloudy > 1)
    )
    assert json.loads(downloads["net-matrix.json"])["matrix"] == scope_matrix[:, :-1].tolist()
    assert len(pd.read_parquet(BytesIO(downloads["net-pixels.parquet"]))) == scope_matrix[1].sum()
    assert "masks/tile_1.png" in zipfile.ZipFile(BytesIO(downloads["net-masks.zip"])).namelist()
    assert list(tmp_path.iterdir()) == []

    monkeypatch.setattr(export_menu, "MAX_DOWNLOAD_PIXELS", 10)
    menu.start_export("pixels.parquet")
    assert "too many to download" in state.message
