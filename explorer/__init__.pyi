from . import plotting as plotting
from .analysis.accuracy.area import estimate_area as estimate_area
from .analysis.survey.drawing import draw_sample as draw_sample
from .analysis.survey.map_area import estimate_map_area as estimate_map_area
from .baselines.random_forest.training import train as train
from .core.errors import InputError as InputError
from .core.selection import Selection as Selection
from .dataset import Dataset as Dataset
from .dataset import open_dataset as open_dataset
from .dataset.demo import open_demo as open_demo
from .io.writers.native import save_settings as save_settings
from .io.writers.native import save_tile as save_tile
from .io.writers.tile_writer import TileWriter as TileWriter
from .ui.app import Explorer as Explorer
from .views.registration import register_view as register_view

__version__: str
