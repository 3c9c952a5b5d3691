"""Users' text, quoted for each program that reads a generated file."""
