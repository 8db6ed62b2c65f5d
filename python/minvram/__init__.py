"""minvram's pytest plugin. The `minvram` command does the measuring, and gives the verdicts.

| file | job |
| --- | --- |
| `plugin.py` | what pytest always loads: the options, and whether they or a marker ask for anything |
| `common.py` | what the other files share |
| `start.py` | gets minvram's library into the processes that run tests |
| `helper.py` | talks to the `minvram` process beside each of those |
| `measuring.py` | tells it when each test begins and ends, and reports what it says |
| `names.py` | names tests and shared fixtures for a baseline |
"""
