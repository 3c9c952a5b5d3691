"""Built-in workloads for recording and verifying, each runnable with `python -m`."""
