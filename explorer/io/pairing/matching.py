"""Groups one model's files into scenes."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from explorer.core.errors import InputError
from explorer.core.formatting import format_count
from explorer.io.formats.rasters import JPEG_SUFFIXES, is_vector_file, open_raster
from explorer.io.pairing import file_names
from explorer.io.pairing.file_names import ROLE_WORDS, File, FilesByKey, group_by_key
from explorer.io.pairing.mosaic import Mosaic
from explorer.io.urls import is_url

_MULTI_FILE_ROLES = ("image", "clouds")


@dataclass
class Pairing:
    """`scenes` holds each scene's files by role; `skipped` says why some are unusable."""

    files: dict[str, list[File]]
    scenes: dict[str, dict[str, tuple[Any, ...]]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def pair_files(inputs: Mapping[str, Any]) -> Pairing:
    """`inputs` maps each role to a path, a directory, a pattern or a list of them."""
    files = _separate_roles({role: file_names.list_files(v, role) for role, v in inputs.items()})
    for file in files["truth"]:
        if is_url(file.path) and is_vector_file(file.path):
            raise InputError(f"{file.path}: vector truth must be a local file. Download it.")
    single = {role for role, value in inputs.items() if file_names.is_single_file(value)}
    # One vector file can label many chips, which then name the scenes.
    is_vector = "truth" in single and is_vector_file(files["truth"][0].path) and "pred" in files
    primary = "pred" if is_vector else "truth"
    nested = file_names.has_repeated_names(files[primary])
    scenes = group_by_key(files[primary], nested)
    mosaics = _build_mosaics(files, scenes)
    matches = {primary: scenes}
    for role in (role for role in files if role not in (primary, *mosaics)):
        role_files, has_parts = files[role], role in _MULTI_FILE_ROLES
        if has_parts:
            groups = file_names.group_parts_by_key(role_files, scenes, nested)
        else:
            groups = group_by_key(role_files, nested)
        # A single scene needs no matching names, if its files were named or share a directory.
        is_explicit = bool(single & {role, primary}) or inputs[role] == inputs[primary]
        is_only = not groups if has_parts else len(role_files) == 1 and is_explicit
        if (len(scenes) == 1 and is_only) or (
            role in single and _covers_all_scenes(role_files[0], groups, scenes)
        ):
            groups = dict.fromkeys(scenes, role_files)
        elif not groups.keys() & scenes.keys():
            groups = file_names.group_without_constant_words(role_files, scenes, nested, has_parts)
        if not groups:
            raise InputError(
                f"No file in {format_input(inputs[role])} pairs up by name with one in "
                f"{format_input(inputs[primary])}: compare {role_files[0].path} with "
                f"{files[primary][0].path}."
            )
        matches[role] = groups
    pairing = Pairing(files, notes=_describe_unpaired(matches, scenes))
    for key, (first, *_) in scenes.items():
        name, scene = first.get_name(nested), {r: g[key] for r, g in matches.items() if key in g}
        pairing.scenes[name] = {
            r: tuple(file.path for file in g) for r, g in scene.items()
        } | mosaics
        if "pred" in inputs and "pred" not in pairing.scenes[name]:
            directory = format_input(inputs["pred"])
            pairing.skipped[name] = f"{first.path}: no prediction of that name in {directory}."
        elif reason := _describe_duplicates(scene):
            pairing.skipped[name] = reason
    if len(pairing.skipped) == len(pairing.scenes):
        raise InputError(next(iter(pairing.skipped.values())))
    pairing.notes += [
        note for group in mosaics.values() for mosaic in group for note in mosaic.notes
    ]
    return pairing


def format_input(value: Any) -> str:
    return str(value[0] if isinstance(value, list | tuple) else value)


def _build_mosaics(
    files: Mapping[str, list[File]], scenes: FilesByKey
) -> dict[str, tuple[Mosaic, ...]]:
    """Place predicted chips, and other chips of the same names, on one georeferenced truth."""
    truth, pred = files["truth"], files.get("pred", [])
    if len(truth) > 1 or len(pred) < 2 or is_vector_file(truth[0].path):
        return {}
    if group_by_key(pred, False).keys() & scenes.keys() or not _are_georeferenced(truth[0], pred):
        return {}
    nested = file_names.has_repeated_names(pred)
    chips, base = group_by_key(pred, nested), open_raster(truth[0].path)
    mosaics: dict[str, tuple[Mosaic, ...]] = {"pred": (Mosaic([f.path for f in pred], base),)}
    for role in (role for role in files if role not in ("truth", "pred")):
        # The remainder of a name, such as a band or a date, says which mosaic a file belongs to.
        paths = defaultdict(list)
        for key, group in file_names.group_parts_by_key(files[role], chips, nested).items():
            for file in group:
                parts = [
                    file_names.strip_role_words(p).casefold()
                    for p in (*file.directories, file.stem)
                ]
                remainder = tuple(part.removeprefix(key) for part in parts if part != key)
                is_whole = role not in _MULTI_FILE_ROLES or (
                    nested and file.get_name(True).casefold() == key
                )
                paths[() if is_whole else remainder].append(file.path)
        if paths:
            mosaics[role] = tuple(Mosaic(group, base) for group in paths.values())
    return mosaics


def _are_georeferenced(file: File, chips: list[File]) -> bool:
    """Judge `chips` by the first that can be opened."""
    for chip in chips:
        with suppress(InputError):
            return all(open_raster(item.path).grid is not None for item in (file, chip))
    return False


def _covers_all_scenes(file: File, groups: FilesByKey, scenes: FilesByKey) -> bool:
    """One georeferenced file, named after no chip, is matched to all of them by coordinates."""
    if is_vector_file(file.path):
        return True
    if groups.keys() & scenes.keys() or file.path.lower().endswith(".npy"):
        return False
    open_raster(file.path)  # raises if it is unreadable
    return _are_georeferenced(file, [group[0] for group in scenes.values()])


def _separate_roles(files: dict[str, list[File]]) -> dict[str, list[File]]:
    """Where roles share a directory, each keeps the files that have its role word."""
    paths = {role: {file.path for file in group} for role, group in files.items()}
    separated = {}
    for role, group in files.items():
        if role in ("truth", "pred"):
            group = [
                file for file in group if not file.path.lower().endswith(JPEG_SUFFIXES)
            ] or group
        if role in ROLE_WORDS and any(
            paths[other] & paths[role] for other in files.keys() - {role}
        ):
            others = ROLE_WORDS.keys() - {role}
            group = (
                [file for file in group if file.has_role_word(role)]
                or [file for file in group if not any(map(file.has_role_word, others))]
                or group
            )
        separated[role] = group
    if "image" in separated and paths["image"] & paths["truth"]:
        labels = {file.path for role in ("truth", "pred") for file in separated.get(role, [])}
        images = [file for file in separated["image"] if file.path not in labels]
        separated["image"] = images or separated["image"]
    return separated


def _describe_duplicates(scene: Mapping[str, list[File]]) -> str | None:
    for role, group in scene.items():
        if len(group) > 1 and (
            role not in _MULTI_FILE_ROLES
            or len({(file.get_name().casefold(), file.directories) for file in group}) == 1
        ):
            return (
                f"{group[0].path} and {group[1].path} are both the {role} of one tile. Remove one."
            )
    return None


def _describe_unpaired(matches: Mapping[str, FilesByKey], scenes: FilesByKey) -> list[str]:
    notes = []
    for role, groups in matches.items():
        if role == "pred" and (extra := [key for key in groups if key not in scenes]):
            notes.append(
                f"No truth was found for {format_count(len(extra), 'prediction')}, such as "
                f"{groups[extra[0]][0].path}."
            )
        elif role != "pred" and (missing := [key for key in scenes if key not in groups]):
            notes.append(
                f"No {role.replace(':', ' ')} file was found for "
                f"{format_count(len(missing), 'tile')}, such as {scenes[missing[0]][0].path}."
            )
    return notes
