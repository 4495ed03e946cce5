__version__ = "0.4.0"
PRODUCT_NAME = "landcover-error-explorer"
