"""Capture which experts an MoE model routes each token to.

numpy, torch, transformers and vLLM are imported where they are used: the runtime loads without them.
"""
