"""The compiler: load, validate, resolve, check, render, and write or compare."""
