import json
from pathlib import Path

import pytest

from explorer.baselines.versioning import VersionedDocument, parse_document
from explorer.core.errors import InputError


class ClassList(VersionedDocument):
    classes: list[str]


def test_undecodable_file_name_survives_parsing():
    content = {"version": 1, "classes": ["For\udceat"]}
    document = parse_document(ClassList, json.dumps(content).encode(), Path("a.json"), 1)
    assert document.model_dump() == content


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"version": 2}', "has format version 2"),
        (b'{"version": 1, "classes": ["a", 2]}', r"classes\.1: .*valid string"),
        (b'{"classes": []}', "version: Field required"),
        (b'{"version": ', "invalid JSON"),
        (b"\xff", "invalid JSON"),
    ],
)
def test_error_names_file_and_cause(text, message):
    with pytest.raises(InputError, match=rf"^a\.json: .*{message}"):
        parse_document(ClassList, text, Path("a.json"), 1)
