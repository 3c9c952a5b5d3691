"""Reads expert traces, and works out their statistics and the size of a GPU expert cache.

Reading and statistics need numpy alone, so that a capture can finish without numba.
"""
