"""Quote users' text for each program that reads a generated file."""
