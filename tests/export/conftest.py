from support.export_data import sample, user_data_directory  # noqa: F401
