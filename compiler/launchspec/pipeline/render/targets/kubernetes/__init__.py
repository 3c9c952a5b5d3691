"""The `kubernetes` target."""
