"""A trained generator: loading it, and drawing with it."""
