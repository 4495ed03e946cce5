import csv
import json

import pytest
import shapely
from rasterio import warp
from support.export_data import create_box_mask, write_rasters

from explorer.export.review_files import encode_review_csv, encode_review_geojson
from explorer.review.annotations import Annotation, Review, ReviewRegion
from explorer.review.store import ReviewFile


def test_export_command_uses_named_selection_and_annotations(sample, run_cli, tmp_path):
    engine, review_file = sample.create_engine(), ReviewFile(tmp_path / "review.json")
    review_file.save_selection("rubber", sample.create_state(where="truth == 3").get_snapshot())
    region = ReviewRegion.from_mask(engine, "=1+1", create_box_mask((2, 5), (3, 6)))
    review_file.annotate_region(region, "net", "label_error", "=HYPERLINK(1)")
    output = tmp_path / "output"
    options = "--review", review_file.path, "--named", "rubber", "-o", output
    result = run_cli("export", sample.directory, *options)
    assert result.exit_code == 0, result.stderr
    assert json.loads((output / "about.json").read_text())["where"] == "truth == 3"
    assert (output / "review.csv").read_bytes() == encode_review_csv(review_file.read(), engine)
    (row,) = csv.DictReader((output / "review.csv").read_text().splitlines())
    values = [row[name] for name in ("tile", "note", "pixels", "row", "col", "last_row")]
    assert values == ["'=1+1", "'=HYPERLINK(1)", "9", "3", "4", "4"]
    assert json.loads((output / "review.geojson").read_text())["features"][0]["geometry"] is None


def test_geojson_has_outline_of_annotated_region(tmp_path):
    data, error_mask = write_rasters(tmp_path / "rasters")
    engine = data.model()
    region = ReviewRegion.from_mask(engine, engine.tiles[0], error_mask)
    review = Review().with_annotation(Annotation(region, "label_error", "a pond"))
    (feature,) = json.loads(encode_review_geojson(review, engine))["features"]
    shape = shapely.geometry.shape(
        warp.transform_geom("EPSG:4326", "EPSG:32630", feature["geometry"])
    )
    assert shape.bounds == pytest.approx((600_050, 699_800, 600_150, 699_900), abs=0.01)
    assert (round(shape.area), feature["properties"]["note"]) == (9600, "a pond")
