"""The review list: a user's annotations and named selections, and the file that stores them."""
