"""The versions of transformers and Triton that each vLLM release came out with.

transformers reads the model's config, so its version is part of a verdict. Each is the newest that the
release allowed on the day of its upload to PyPI. Triton's is the one that the release's torch requires.
"""

_TRANSFORMERS = {
    "0.19.0": "4.57.6", "0.19.1": "5.5.4", "0.20.0": "5.6.2", "0.20.1": "5.7.0", "0.20.2": "5.8.0",
    "0.21.0": "5.8.1", "0.22.0": "5.9.0", "0.22.1": "5.10.2", "0.23.0": "5.12.0", "0.24.0": "5.12.1",
    "0.25.0": "5.13.1", "0.25.1": "5.13.1", "0.26.0": "5.14.1", "0.27.0": "5.15.0", "0.27.1": "5.15.0",
    "0.28.0": "5.15.1", "0.29.0": "5.16.1", "0.30.0": "5.17.0", "0.31.0": "5.17.0", "0.32.0": "5.19.0",
    "0.33.0": "5.20.2", "0.34.0": "5.22.2", "0.35.0": "5.25.1",
}  # fmt: skip
_TRITON_OF_TORCH = {"2.10": "3.6", "2.11": "3.6", "2.13": "3.7", "2.14": "3.8"}


def transformers_for(release: str) -> str:
    """The requirement. For a release that is not listed, its own range decides."""
    return f"transformers=={_TRANSFORMERS[release]}" if release in _TRANSFORMERS else "transformers"


def triton_for(torch: str) -> str:
    series = _TRITON_OF_TORCH.get(torch.rpartition(".")[0])
    return f"triton=={series}.*" if series else "triton"
