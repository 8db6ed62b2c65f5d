"""Finds how much GPU memory a program or a model needs. The `minvram` command does the measuring.

    answer = minvram.find(["python3", "infer.py"])
    answer.recommended_mib

| file | job |
| --- | --- |
| `api.py` | `find`, `fit`, `explain` and `estimate` |
| `answers.py` | what they return, and how a notebook shows that |
| `command.py` | runs the `minvram` command, and reads its JSON |
| `plugin.py` | what pytest always loads: the options, and whether they or a marker ask for anything |
| `common.py` | what the plugin's files share |
| `start.py` | gets minvram's library into the processes that run tests |
| `helper.py` | talks to the `minvram` process beside each of those |
| `measuring.py` | tells it when each test begins and ends, and reports what it says |
| `names.py` | names tests and shared fixtures for a baseline |
"""

from .answers import Answer, Explanation, Holder, Largest, MeasuredNeed, Need
from .api import estimate, explain, find, fit
from .command import MinvramError

__all__ = ["Answer", "Explanation", "Holder", "Largest", "MeasuredNeed", "MinvramError", "Need", "estimate", "explain", "find", "fit"]
