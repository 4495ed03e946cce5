"""Input size limits, checked from file headers. Each is far above realistic inputs."""

from explorer.core.errors import InputError

MAX_CLASSES = 255
MAX_CATEGORIES = 1_000
MAX_ZONES = 50_000
MAX_BANDS = 512
MAX_DATES = 1_000
MAX_TILE_PIXELS = 4096 * 4096
MAX_ARRAY_BYTES = 2 << 30
MAX_CELLS = 1 << 27
MAX_MAP_CELLS = 1 << 25
MAX_SELECTION_CHARACTERS = 100_000
MAX_UPLOAD_BYTES = 12_000_000
MAX_LASSO_VERTICES = 2_000


def create_class_limit_error(origin: str, code_count: int) -> InputError:
    return InputError(
        f"{origin}: holds {code_count:,} different codes, and the limit is {MAX_CLASSES} classes. "
        "Is it a continuous raster, or one of object ids, given as labels?"
    )
