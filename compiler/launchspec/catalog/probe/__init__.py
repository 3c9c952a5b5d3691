"""Ask a real vLLM what it accepts. This runs in a child process, under a Python that can import it.

It imports nothing from launchspec and keeps to Python 3.10. Types are found by calling vLLM's converters on
samples, not by their names, so that a fork's own converters are read too. Whatever stays unclear is recorded
as "anything goes": a catalog may miss a mistake, but must not invent one.
"""
