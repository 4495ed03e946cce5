from . import theme as theme
from .density import plot_density as plot_density
from .histogram import plot_histogram as plot_histogram
from .matrix import plot_confusion_matrix as plot_confusion_matrix
from .matrix import plot_matrix as plot_matrix
from .scores import plot_scores as plot_scores
