"""Read expert traces, and compute their statistics and the size of a GPU expert cache.

Reading and statistics need only numpy, so that a capture can finish without numba.
"""
