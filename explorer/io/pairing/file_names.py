"""Lists the files of a role, and derives from their names the keys that pair them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from glob import glob
from typing import Any

from explorer.core.errors import InputError
from explorer.core.files import get_natural_sort_key, is_ignored_filename
from explorer.io.formats.rasters import RASTER_SUFFIXES, VECTOR_SUFFIXES
from explorer.io.storage import LOCAL, get_storage, is_path
from explorer.io.urls import is_url

ROLE_WORDS = {
    "truth": "gt|truth|groundtruth|ground_truth|labels?|masks?|ann|annotations?|reference|ref",
    "pred": "preds?|predictions?|predicted",
    "image": "images?|imgs?|rgb|sat",
    "clouds": "clouds?|cloudmask|cloud_masks?|scl|clm",
    "prob": "probs?|proba|probability|probabilities",
    "confidence": "conf|confidence",
}
_ANY_WORD = "|".join([*ROLE_WORDS.values(), "seg"])
_AFFIXES = re.compile(
    rf"^(?:(?:{_ANY_WORD})(?:[-_. ]+|$))?(.*?)(?:[-_. ]+(?:{_ANY_WORD})){{0,2}}$", re.I | re.S
)
_MAX_DEPTH = 4

type FilesByKey = dict[str, list[File]]


@dataclass(frozen=True)
class File:
    path: str
    directories: tuple[str, ...] = ()
    """Those between the directory that was given and the file."""

    @property
    def stem(self) -> str:
        return self.path.rpartition(os.sep)[2].rpartition("/")[2].rsplit(".", 1)[0]

    @cached_property
    def _base_name(self) -> str:
        return strip_role_words(self.stem)

    def get_name(self, nested: bool = False) -> str:
        """Return the stem without role words. `chip_7/labels.tif` is named `chip_7`."""
        parts = [*self.directories, self._base_name] if self._base_name else [*self.directories]
        return "_".join(parts if nested else parts[-1:]) or self.stem

    def has_role_word(self, role: str) -> bool:
        words = ROLE_WORDS[role]
        pattern = rf"^({words})([-_. ]|$)|[-_. ]({words})([-_. ]masks?)?$"
        # In `a_pred_mask` and `a_cloud_mask`, the other word is the more specific.
        overriding = ("pred", "clouds") if role == "truth" else ()
        return bool(re.search(pattern, self.stem, re.I)) and not any(
            map(self.has_role_word, overriding)
        )


def strip_role_words(stem: str) -> str:
    return _AFFIXES.sub(r"\1", stem)


def is_single_file(value: Any) -> bool:
    if not is_path(value) or _is_url_pattern(value):
        return False
    storage = get_storage(value)
    return storage.is_file(storage.to_absolute(value))


def _is_url_pattern(value: Any) -> bool:
    return is_url(value) and "*" in value


def _expand_url_pattern(pattern: str) -> list[File]:
    storage = get_storage(pattern)
    parent, name_pattern = storage.split(pattern)
    is_nested = "*" in parent and parent != pattern
    return [
        File(storage.join(directory, name), (storage.split(directory)[1],))
        for directory in ([f.path for f in _expand_url_pattern(parent)] if is_nested else [parent])
        if storage.is_directory(directory)
        for names in storage.list_directory(directory)
        for name in names
        if fnmatchcase(name, name_pattern)
    ]


def list_files(value: Any, role: str) -> list[File]:
    """Expand a path, a directory, a pattern such as `B*.tif` or a list of them."""
    all_files: list[File] = []
    suffixes = (*RASTER_SUFFIXES, *VECTOR_SUFFIXES) if role == "truth" else RASTER_SUFFIXES
    for item in value if isinstance(value, list | tuple) else [value]:
        if not is_path(item):
            raise InputError(f"'{role}' must be files or URLs, not {str(item)[:80]!r}.")
        storage = get_storage(item)
        path = storage.to_absolute(item)
        if not _is_url_pattern(path) and storage.is_directory(path):
            if not (files := list(walk_files(path, suffixes))):
                raise InputError(f"{item}: holds no {', '.join(suffixes)} files.")
        elif is_single_file(path):
            files = [File(path)]
        else:
            if storage is LOCAL:
                matches = sorted(glob(path), key=get_natural_sort_key)  # noqa: PTH207
                files = [File(m, (m.split(os.sep)[-2],)) for m in matches]  # noqa: PTH206
            else:
                files = _expand_url_pattern(path) if _is_url_pattern(path) else []
            files = [file for file in files if file.path.lower().endswith(suffixes)]
            if not (files := [file for file in files if not is_ignored_filename(file.stem)]):
                raise InputError(f"{item}: no such file or directory.")
        all_files += files
    return all_files


def walk_files(
    directory: str,
    suffixes: tuple[str, ...],
    depth: int = _MAX_DEPTH,
    parents: tuple[str, ...] = (),
) -> Iterator[File]:
    storage = get_storage(directory)
    subdirectories, names = storage.list_directory(directory)
    for name in names:
        if name.lower().endswith(suffixes):
            yield File(storage.join(directory, name), parents)
    for name in subdirectories if len(parents) < depth else ():
        yield from walk_files(storage.join(directory, name), suffixes, depth, (*parents, name))


def has_repeated_names(files: Sequence[File]) -> bool:
    """Return whether directories are part of the name, as in `north/1.png` and `south/1.png`."""
    directories: dict[str, tuple[str, ...]] = {}
    return any(
        directories.setdefault(file.get_name().casefold(), file.directories) != file.directories
        for file in files
    )


def group_by_key(files: Sequence[File], nested: bool) -> FilesByKey:
    groups = defaultdict(list)
    for file in files:
        groups[file.get_name(nested).casefold()].append(file)
    return dict(groups)


def group_parts_by_key(files: Sequence[File], keys: Collection[str], nested: bool) -> FilesByKey:
    """Also take `chip_7_B04.tif` and `chip_7/B04.tif` as parts of a `chip_7` without a file."""
    exact = {key: group for key, group in group_by_key(files, nested).items() if key in keys}
    parts = defaultdict(list)
    for file in files:
        if (name := file.get_name(nested).casefold()) not in keys:
            prefixes = [name[: match.start()] for match in re.finditer(r"[-_. ]", name)]
            candidates = map(strip_role_words, (*reversed(prefixes), *reversed(file.directories)))
            if key := next((key for key in map(str.casefold, candidates) if key in keys), None):
                parts[key].append(file)
    return {**parts, **exact}


def group_without_constant_words(
    files: Sequence[File], scenes: Mapping[str, list[File]], nested: bool, has_parts: bool
) -> FilesByKey:
    """Pair `MSK_7` with `PRED_IMG_7`: drop the words that all of a side's names share.

    The result is empty unless the remainders match one to one, or with `has_parts` by prefix.
    """
    for token_pattern in (r"[^\W_]+", r"[^\W\d_]+|\d+"):
        scene_tokens = _drop_constant_words(
            [group[0] for group in scenes.values()], nested, token_pattern
        )
        file_tokens = _drop_constant_words(files, nested, token_pattern)
        keys = dict(zip(scene_tokens, scenes, strict=True))
        if len(keys) < len(scenes) or len(set(file_tokens)) < len(files):
            continue
        groups = defaultdict(list)
        for tokens, file in zip(file_tokens, files, strict=True):
            prefixes = [tokens[:n] for n in range(len(tokens), 0, -1)] if has_parts else [tokens]
            key = next((keys[prefix] for prefix in prefixes if prefix in keys), None)
            groups[key or file.path].append(file)
        if groups.keys() & scenes.keys():
            return dict(groups)
    return {}


def _drop_constant_words(
    files: Sequence[File], nested: bool, pattern: str
) -> list[tuple[str, ...]]:
    """Numbers are kept even if constant: `tile_2_7` is not `tile_3_7`."""
    names = [re.findall(pattern, file.get_name(nested).casefold()) for file in files]
    constant = {word for word in set.intersection(*map(set, names)) if not word.isdigit()}
    return [tuple(word for word in words if word not in constant) for words in names]
