"""Area estimates from a probability sample that the user uploads. The tiles are not used."""

from pathlib import Path
from tempfile import TemporaryDirectory

import param

from explorer.analysis.accuracy.area import AreaEstimate, estimate_area
from explorer.analysis.accuracy.sample_design import read_samples, read_strata
from explorer.analysis.survey.map_area import estimate_sample_area
from explorer.core.errors import InputError, UnavailableError
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.reports import build_footnote, convert_table
from explorer.views.content import Content
from explorer.views.controls import Control, Number, Upload


class Area(View):
    slug = "area"
    title = "Area estimates"
    hint = "From a stratified random sample; the selection does not apply"
    positions = (GridPosition("Accuracy", 3, 0, height=220),)
    follows_selection = False

    samples = param.Tuple(None, length=2, doc="The file's name and its columns.")
    strata = param.Tuple(None, length=2, doc="The file's name and its columns.")
    pixel_size = param.Number(None, bounds=(0, None), doc="In metres; None for the dataset's.")

    def compute(self, snapshot: StateSnapshot) -> AreaEstimate:
        if not self.samples and (estimate := estimate_sample_area(snapshot.engine)):
            return estimate
        missing = ["the samples (truth, pred and perhaps stratum)"] * (not self.samples)
        missing += ["the strata (stratum, pixels)"] * (not self.strata)
        if missing:
            raise UnavailableError(
                "Areas need reference samples drawn at random within strata of known size. "
                f"Add a CSV file of {' and one of '.join(missing)}."
            )
        origins, tables = zip(self.samples, self.strata, strict=True)
        return estimate_area(tables[0], tables[1], self._get_pixel_size(snapshot), origins=origins)

    def draw(self, result: AreaEstimate) -> Content:
        return [
            convert_table(result.build_tables()[0]),
            build_footnote(result.format_sentences(), result.notes),
        ]

    def get_controls(self, snapshot: StateSnapshot, result: AreaEstimate | None) -> list[Control]:
        names = [upload[0] for upload in (self.samples, self.strata) if upload]
        size = Number(
            "pixel_size", "Pixel, m", self._get_pixel_size(snapshot), 0.001, 100_000, 0.001
        )
        return [*names, Upload("Add CSV", ".csv,.tsv,.txt"), size]

    def _get_pixel_size(self, snapshot: StateSnapshot) -> float | None:
        return self.pixel_size or snapshot.engine.schema.pixel_size

    def on_upload(self, name: str, content: bytes) -> None:
        """Store the file as the samples or as the strata, depending on its columns."""
        errors = []
        with TemporaryDirectory() as directory:
            path = Path(directory, "upload.csv")
            path.write_bytes(content)
            for role, read in (("samples", read_samples), ("strata", read_strata)):
                try:
                    setattr(self, role, (name, read(path)))
                    return
                except InputError as error:
                    errors.append(str(error).replace(str(path), f"As {role}"))
        raise InputError(f"{name} cannot be used. {' '.join(errors)}")
