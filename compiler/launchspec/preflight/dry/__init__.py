"""The dry start: vLLM's own start-up, run in a child process with stand-ins for the GPU and its libraries.

This package runs under the Python that has vLLM, so it imports nothing from launchspec and keeps to 3.10.
"""
