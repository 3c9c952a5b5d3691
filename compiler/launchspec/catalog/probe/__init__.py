"""Asks a real vLLM what it accepts. Runs in a child process, under the Python that can import that vLLM.

It imports nothing from launchspec and keeps to Python 3.10. Types are found by calling vLLM's converters on
samples, not by their names, so that a fork's own converters are read too. Whatever stays unclear is recorded
as "anything goes": a catalog may miss a mistake, but must not invent one.
"""
