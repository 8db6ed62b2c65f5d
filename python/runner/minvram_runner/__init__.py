"""The parts of the model runner. `../__main__.py` is their tour."""
