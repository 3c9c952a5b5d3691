"""Runs beside the model and consumes the files that launchspec generates."""
