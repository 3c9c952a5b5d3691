"""Stage 5: render resolved values as paths and bytes. No file is written here."""
