"""Starts the estimator. Python imports a module of this name before any program, and minvram puts this one first."""

import importlib.machinery
import importlib.util
import os
import sys

from minvram_estimator import start

start.before_the_program()

# This module hides any other of its name, so it runs that one too.
others = [entry for entry in sys.path if os.path.abspath(entry) != os.path.dirname(__file__)]
hidden = importlib.machinery.PathFinder.find_spec(__name__, others)
if hidden and hidden.loader:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
