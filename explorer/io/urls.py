"""URLs are separated from their secrets on entry, so that no later code can print one."""

import re
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from explorer.io.storage import RemoteStorage

SCHEME = r"[A-Za-z][A-Za-z0-9+]+://"
# The first alternative is a password with an unescaped "/", "?" or "#", as AWS keys have.
_USER_INFO = r"[^/:?#@\[]+:(?!\d+(?:[/?#]|$))[^@]*[/?#][^@]*|[^/?#]*"
_URL = re.compile(rf"({SCHEME})(?:({_USER_INFO})@)?([^?#]*)(?:\?([^#]*))?(#.*)?", re.S)
_SIGNING_PARAMETER = re.compile(
    r"x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|(access_)?token|sig|s[etprv]|spr|sk(oid|tid|[tesv])",  # the last four: Azure SAS
    re.I,
)


class Url(str):
    """A URL without user information or query. `storage` holds those, and reads it.

    `str`, slicing and formatting return plain text. The methods of `storage` return a `Url`.
    """

    storage: RemoteStorage

    def __new__(cls, text: str, storage: RemoteStorage) -> Self:
        url = super().__new__(cls, text)
        url.storage = storage
        return url

    def __reduce__(self) -> tuple[type, tuple[str, RemoteStorage]]:
        return Url, (str(self), self.storage)

    def __eq__(self, other: object) -> bool:
        """Equal text may name different files, if the query selects the file."""
        is_equal = str.__eq__(self, other) is True
        return is_equal and (not isinstance(other, Url) or self.storage.has_access(other.storage))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class UrlParts(NamedTuple):
    scheme: str
    """With its `://`."""
    user_info: str
    location: str
    query: str
    fragment: str
    """With its `#`."""

    @property
    def public_text(self) -> str:
        return f"{self.scheme}{self.location}{self.fragment}"

    @property
    def selectors(self) -> list[str]:
        """The user name and the query parameters that may select a file, and do not only sign."""
        parameters = [
            parameter
            for parameter in self.query.split("&")
            if not _SIGNING_PARAMETER.fullmatch(parameter.partition("=")[0])
        ]
        return list(filter(None, [self.user_info.partition(":")[0], *parameters]))


def is_url(path: object) -> bool:
    return isinstance(path, str) and re.match(SCHEME, path) is not None


def split_url(url: str) -> UrlParts:
    match = _URL.fullmatch(url)
    assert match is not None
    return UrlParts(*match.groups(""))


def redact_urls(text: str) -> str:
    """Remove the user information and the query from each URL in `text`."""
    return re.sub(rf"{SCHEME}\S+", lambda match: split_url(match[0]).public_text, text)
