"""A dry start: vLLM's own code, run in a child process on stand-ins for all that lies below it.

It imports nothing from launchspec and keeps to Python 3.10, since it runs under the Python that has vLLM.
"""
