"""Stage 2: check each document against its JSON Schema, then the references between them."""
