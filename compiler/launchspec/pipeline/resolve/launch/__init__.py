"""The Launch model, and the steps that build a Launch from merged layers."""
