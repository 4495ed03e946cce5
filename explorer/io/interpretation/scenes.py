"""The complete interpretation of each model's scenes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.scene import Raster
from explorer.core.schema import Footprint, Schema
from explorer.core.source import POLYGON_LAYER, Fact, InputDescription
from explorer.io.backends.native import check_axis_length
from explorer.io.interpretation import scores
from explorer.io.interpretation.axes import interpret_imagery
from explorer.io.interpretation.categories import interpret_layer
from explorer.io.interpretation.codes import describe_plane_codes, get_declared_plane_codes
from explorer.io.interpretation.decoder import LabelDecoder
from explorer.io.interpretation.imagery import Imagery
from explorer.io.interpretation.labels import Labels, interpret_labels
from explorer.io.interpretation.scanning import TileSet, WindowReader
from explorer.io.interpretation.scores import ScoreDecoder
from explorer.io.interpretation.sides import create_score_decoder, find_representative_raster
from explorer.io.interpretation.values import count_data_planes, to_measurements
from explorer.io.names import to_identifier
from explorer.io.pairing.alignment import compute_pixel_size, describe_alignment, has_overlap
from explorer.io.pairing.mosaic import Mosaic


@dataclass(frozen=True)
class Probabilities:
    role: str
    """Either "prob", or "pred" if the prediction's own file holds the scores."""
    decoder: ScoreDecoder
    band_names: tuple[str | None, ...]
    codes: tuple[int, ...] | None
    """Each plane's class after recoding; None for the dataset's classes in ascending order."""
    is_confidence_only: bool = False
    """The planes cannot be assigned to classes, so only their maximum is used."""


@dataclass(frozen=True)
class LayerPlane:
    role: str
    plane: int
    band_names: tuple[str | None, ...]
    dtype: str
    """That of the sampled files."""
    has_wide_integers: bool = False


@dataclass(frozen=True)
class Interpretation:
    """Everything that turns one model's stored values into tiles. Its repr is in the cache key."""

    schema: Schema
    truth: LabelDecoder
    pred: LabelDecoder
    imagery: Imagery
    probabilities: Probabilities | None
    layers: dict[str, LayerPlane]
    shared_roles: frozenset[str] = field(repr=False)
    """Roles whose files serve every scene, and so need not overlap each one."""


@dataclass
class InterpretedModel:
    tiles: TileSet
    interpretation: Interpretation
    labels: Labels
    descriptions: list[InputDescription]
    grids: dict[str, Footprint]
    notes: list[str]
    layer_metadata: dict[str, dict[str, Any]]
    """Keywords of `Feature`, by layer."""


def interpret_scenes(tile_sets: Sequence[TileSet]) -> list[InterpretedModel]:
    return list(map(_interpret_model, tile_sets, interpret_labels(tile_sets), strict=True))


def _interpret_model(tiles: TileSet, labels: Labels) -> InterpretedModel:
    config, notes = tiles.config, list[str]()
    imagery, facts = interpret_imagery(tiles)
    facts = labels.facts | facts
    roles = dict.fromkeys(role for scene in tiles.scenes for role in scene.roles)
    roles |= dict.fromkeys(role for reader in tiles.sample for role in reader.layers)
    examples = {role: readers for role in roles if (readers := tiles.open_examples(role))}
    grids = tiles.grids
    shared_roles = _check_overlap(tiles, examples, grids)
    probabilities = _interpret_probabilities(tiles, labels, examples, facts, notes)
    layers = _interpret_layers(tiles, labels, examples)
    layer_metadata = {}
    for name, plane in layers.items():
        layer_metadata[name] = {"wide_integers": True} if plane.has_wide_integers else {}
        if name != POLYGON_LAYER:
            example = examples[plane.role][0].get_rasters(plane.role)[0]
            feature_type = interpret_layer(tiles, name, plane.role, plane.plane, example)
            layer_metadata[name] |= feature_type.keywords
            facts[plane.role] = [*facts.get(plane.role, ()), feature_type.fact]
    pixel_size = config.pixel_size
    if grids and pixel_size is None:
        pixel_size = compute_pixel_size(_select_extreme_grids(list(grids.values())))
    if pixel_size and "truth" in facts:
        facts["truth"].append(
            Fact("pixel size", f"{pixel_size:.6g} m", config.origins.get("pixel_size", "metadata"))
        )
    if tiles.sample and (layer := tiles.sample[0].base.vector_layer):
        from explorer.io.interpretation.vectors import check_vector_extent, describe_vectors

        facts["truth"] += describe_vectors(layer, config, tiles.sample[0].scene.open_base())
        if "truth" in shared_roles:
            notes += check_vector_extent(layer, grids.values(), tiles.scene_set.location)
    descriptions = []
    for role, readers in examples.items():
        rasters = [(reader.get_rasters(role)[0], reader.base) for reader in readers]
        notes += [note for pair in rasters if (note := describe_alignment(*pair))][:1]
        role_facts = [*facts.get(role, ()), *_describe_grid(rasters[0][0], role)]
        role_facts += rasters[0][0].facts
        descriptions.append(InputDescription(role, rasters[0][0].origin, tuple(role_facts)))
    schema = Schema(
        bands=imagery.bands,
        dates=imagery.dates,
        gaps=imagery.gaps,
        clouds=imagery.clouds is not None,
        may_be_unobserved=imagery.may_be_unobserved,
        rgb=imagery.has_rgb,
        prob=probabilities is not None and not probabilities.is_confidence_only,
        confidence=probabilities is not None or "confidence" in examples,
        layers=tuple(layers),
        tile_shape=tiles.modal_tile_shape,
        pixel_size=pixel_size or imagery.config.pixel_size,
        boundary_width=config.boundary_width,
    )
    interpretation = Interpretation(
        schema, labels.truth, labels.pred, imagery, probabilities, layers, shared_roles
    )
    return InterpretedModel(
        tiles, interpretation, labels, descriptions, grids, notes, layer_metadata
    )


def _select_extreme_grids(grids: list[Footprint]) -> list[Footprint]:
    """Return the grids that bound the pixel size: by latitude, and by resolution in each CRS."""
    by_latitude = sorted(grids, key=lambda grid: grid.centre[1])
    by_area = sorted(grids, key=lambda grid: abs(grid.transform[0] * grid.transform[4]))
    selected = [*by_latitude[:: -(-len(grids) // 4)], by_latitude[-1]]
    for ordered in (by_area, by_area[::-1]):
        selected += {grid.crs: grid for grid in ordered}.values()
    return list(dict.fromkeys(selected))


def _describe_grid(raster: Raster, role: str) -> list[Fact]:
    if isinstance(raster, Mosaic):
        text = "chips placed by coordinates; the last valid value by name counts"
        return [Fact("grid", text, "metadata")]
    if raster.grid is None or not raster.grid.crs or role != "truth":
        return []
    wkt_name = [*raster.grid.crs.split('"'), raster.grid.crs][1]
    return [Fact("CRS", wkt_name, "metadata")]


def check_scene_overlap(reader: WindowReader, role: str) -> None:
    for raster in reader.get_rasters(role):
        if not has_overlap(raster.grid, reader.base.grid):
            raise _create_overlap_error(raster, reader.base)


def _create_overlap_error(raster: Raster, base: Raster) -> InterpretationError:
    return InterpretationError(
        f"{raster.origin} does not overlap {base.origin}. Check the CRS of each."
    )


def _check_overlap(
    tiles: TileSet, examples: dict[str, list[WindowReader]], grids: dict[str, Footprint]
) -> frozenset[str]:
    """Check the sampled files, and return the roles whose files are shared by all scenes."""
    shared_roles = set()
    for role, readers in examples.items():
        if all(scene.get_paths(role) == readers[0].scene.get_paths(role) for scene in tiles.scenes):
            shared_roles.add(role)
            for raster in readers[0].get_rasters(role) if grids else ():
                if not any(has_overlap(raster.grid, grid) for grid in grids.values()):
                    raise _create_overlap_error(raster, readers[0].base)
        elif role != "pred" or not any(
            has_overlap(r.get_rasters(role)[0].grid, r.base.grid) for r in readers
        ):
            check_scene_overlap(readers[0], role)
    return frozenset(shared_roles)


def _interpret_probabilities(
    tiles: TileSet,
    labels: Labels,
    examples: dict[str, list[WindowReader]],
    facts: dict[str, list[Fact]],
    notes: list[str],
) -> Probabilities | None:
    config, truth, recode = tiles.config, labels.truth_side, labels.pred.mapping.recode
    role, decoder, names, is_multiclass = "pred", labels.pred.scores, labels.pred.band_names, False
    if "prob" in examples:
        raster = find_representative_raster(
            [reader.get_rasters("prob")[0] for reader in examples["prob"]]
        )
        check_axis_length("classes", raster.count, raster.origin)
        role, names, seen = "prob", tuple(raster.band_names), set()
        if truth.scan:
            values = truth.scan.collect_while(
                lambda v: raster.count == 1 and len(truth.get_codes(v)) < 3
            )
            seen = truth.get_codes(values)
        if (is_multiclass := raster.count == 1 and len(seen) > 2) and not truth.is_native:
            raise InterpretationError(
                f"{raster.origin}: has one band, but the truth has more than two classes. Give it "
                "as --confidence or as a --layer."
            )
        count = max(raster.count, 2)
        codes = None if is_multiclass else get_declared_plane_codes(config, count, raster.origin)
        class_names = labels.class_names | config.class_names
        codes = codes or scores.match_plane_names(names, class_names, () if recode else seen)
        decoder = create_score_decoder(tiles, role, raster, tuple(range(raster.count)))
        decoder = replace(decoder, codes=codes)
        facts["prob"] = [
            Fact("holds", decoder.describe(), config.origins.get("score_type", "values")),
            describe_plane_codes(codes, config.origins.get("prob_classes", "metadata")),
        ]
    if decoder is None:
        return None
    is_unassigned = decoder.codes is None and bool(
        config.get_label_mapping(tiles.scene_set.model).recode
    )
    if is_unassigned:
        notes.append(
            f"The classes of '{tiles.scene_set.model}' are recoded, so its probabilities are left "
            "out until 'prob_classes' in dataset.toml lists the stored code of each plane."
        )
    codes = decoder.codes and tuple(recode.get(code, code) for code in decoder.codes)
    return Probabilities(role, decoder, names, codes, is_unassigned or is_multiclass)


def _interpret_layers(
    tiles: TileSet, labels: Labels, examples: dict[str, list[WindowReader]]
) -> dict[str, LayerPlane]:
    """Each band of a `--layer`, and each further band of the labels, becomes a feature."""
    decoders, layers = {"truth": labels.truth, "pred": labels.pred}, dict[str, LayerPlane]()
    for role, readers in examples.items():
        raster = readers[0].get_rasters(role)[0]
        decoder = decoders.get(role)
        name = role.removeprefix("layer:")
        is_codes = decoder and not (
            decoder.scores or decoder.colours or (raster.is_rgb and decoder.is_inferred)
        )
        planes = range(count_data_planes(raster) if is_codes or role != name else 0)
        for plane in (plane for plane in planes if not decoder or plane != decoder.band):
            description = raster.band_names[plane] if raster.band_names else None
            title = f"{name} {description or f'band {plane + 1}'}" if raster.count > 1 else name
            identifier = to_identifier(description if decoder and description else title, "layer")
            if identifier in layers:
                raise InputError(
                    f"{raster.origin}: two layers are called '{identifier}'. Rename one."
                )
            is_wide = _may_hold_wide_integers(tiles, role, raster, plane)
            layers[identifier] = LayerPlane(
                role, plane, tuple(raster.band_names), raster.dtype.name, is_wide
            )
    return layers


def _may_hold_wide_integers(tiles: TileSet, role: str, raster: Raster, plane: int) -> bool:
    if raster.vector_layer:
        return raster.dtype == np.int64
    if raster.dtype != np.float64:
        return raster.dtype.kind in "iu" and raster.dtype.itemsize >= 4
    # Integers with NaN for missing values are float64, and any other tile may hold larger ones.
    samples = (to_measurements(*pair, np.float64) for pair in tiles.sample_blocks(role))
    return not any((values[plane : plane + 1] % 1 > 0).any() for values in samples)
