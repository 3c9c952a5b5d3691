"""Lets vLLM build a model whose weights, and perhaps whose tokenizer and own code, are not here."""

from __future__ import annotations

import argparse
import json
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import transformers
from vllm.model_executor import model_loader
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.model_loader import base_loader, dummy_loader
from vllm.multimodal import MULTIMODAL_REGISTRY

from .gpu import returning
from .notes import NOTES
from .verdicts import passing_over, verdict_of

_TOKENIZERS = "tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "tekken.json", "spiece.model"
_PROCESSORS = "preprocessor_config.json", "processor_config.json"


def before_config(arguments: argparse.Namespace, folders_without_code: list[str]) -> None:
    for folder in folders_without_code:
        _do_without_code(Path(folder))
    tokenizer = Path(arguments.tokenizer or arguments.model)
    if not arguments.skip_tokenizer_init and not any((tokenizer / name).exists() for name in _TOKENIZERS):
        arguments.skip_tokenizer_init = True
        # The engine would look this parser's tokens up.
        arguments.reasoning_parser = arguments.structured_outputs_config.reasoning_parser = ""
        arguments.reasoning_config = None
        NOTES.tokenizer_left_out = True
        NOTES.skipped.add("the tokenizer, whose files are not here")


def _do_without_code(folder: Path) -> None:
    """Take the built-in classes in place of the repository's own, or else hold its config as it is."""
    for path in folder.glob("*config.json"):
        settings = json.loads(path.read_bytes())
        if not (isinstance(settings, dict) and isinstance(own := settings.pop("auto_map", None), dict)):
            continue
        path.write_text(json.dumps(settings))
        NOTES.skipped.add("the model's own code, which runs only with --trust-remote-code")
        NOTES.tokenizer_left_out |= "AutoTokenizer" in own
        if path.name == "config.json":
            NOTES.own_classes_left_out.update(own)
            _hold_plainly(str(settings.get("model_type")), str(own.get("AutoConfig")).rpartition(".")[2])


def _hold_plainly(model_type: str, class_name: str) -> None:
    registered = import_module("vllm.transformers_utils.config")._CONFIG_REGISTRY
    if model_type not in transformers.CONFIG_MAPPING and model_type not in registered:
        plain = type(class_name, (transformers.PretrainedConfig,), {"model_type": model_type})
        transformers.AutoConfig.register(model_type, plain)
        NOTES.plain_config = True


def before_model(config: Any) -> None:
    _load_no_weights(config.load_config.load_format)
    model = config.model_config
    if model.is_multimodal_model and _takes_media(model):
        has_processor = any(Path(model.model, name).exists() for name in _PROCESSORS)
        if model.skip_tokenizer_init or not has_processor:
            _leave_encoder_out(config)


def _takes_media(model: Any) -> bool:
    ask = getattr(MULTIMODAL_REGISTRY, "supports_multimodal_inputs", None)
    try:
        return bool(ask(model) if ask else model.supports_multimodal_inputs)
    except Exception:
        return True


def _leave_encoder_out(config: Any) -> None:
    """The encoder is built and weighed, but it cannot be run without the processor's files."""
    what = "the activations of the image or audio encoder, whose processor's files are not here"
    passing_over(what, _check_encoder_budget, returning(None))(config)
    NOTES.guessed = NOTES.passed_over = False  # no tensor has been made yet
    NOTES.skipped.add(what)
    NOTES.encoder_left_out = True
    if hasattr(MULTIMODAL_REGISTRY, "supports_multimodal_inputs"):
        type(MULTIMODAL_REGISTRY).supports_multimodal_inputs = returning(False)
    else:
        type(config.model_config).supports_multimodal_inputs = False


def _check_encoder_budget(config: Any) -> None:
    """vLLM's check that a batch holds one image, for the models whose config alone gives an image's size."""
    model = config.model_config
    info = MULTIMODAL_REGISTRY.get_processing_info(model)
    counts = {kind: 1 for kind, limit in info.allowed_mm_limits.items() if limit}
    if sizes := info.get_mm_max_tokens_per_item(seq_len=model.max_model_len, mm_counts=counts):
        budget = import_module("vllm.v1.core.encoder_cache_manager").compute_mm_encoder_budget
        budget(config.scheduler_config, {kind: size for kind, size in sizes.items() if kind in counts})


class _FirstWeight(BaseException):
    """A loader has done its checks, and would now open a file."""


def _load_no_weights(load_format: str) -> None:
    loaders = model_loader._LOAD_FORMAT_TO_MODEL_LOADER
    real, dummy = loaders.get(load_format), dummy_loader.DummyModelLoader
    for name in "initialize_dummy_weights", "initialize_single_dummy_weight":
        setattr(dummy_loader, name, returning(None))
    _forgive_quantization()
    if real is None or real is dummy:
        return

    class Loader(dummy):  # type: ignore[misc,valid-type]
        def __init__(self, load_config: Any) -> None:
            self.load_config = load_config
            self._real = real(load_config)

        def load_weights(self, model: Any, model_config: Any) -> None:
            if hasattr(self._real, "_prepare_weights"):
                _run_checks_of(self._real, model, model_config)
            super().load_weights(model, model_config)

    loaders[load_format] = Loader


def _run_checks_of(loader: Any, model: Any, model_config: Any) -> None:
    def stop(*arguments: object, **keywords: object) -> None:
        raise _FirstWeight

    loader._prepare_weights = stop
    try:
        loader.load_weights(model, model_config)
    except _FirstWeight:
        return
    except Exception as error:
        if verdict_of(error).refused:
            raise


def _forgive_quantization() -> None:
    """Where a method needs a hollow library or real weights, the step is passed over and noted."""
    process = base_loader.process_weights_after_loading

    def process_forgivingly(model: Any, *arguments: Any, **keywords: Any) -> None:
        layers = {
            id(method): layer for layer in model.modules() if (method := getattr(layer, "quant_method", None))
        }
        for layer in layers.values():
            method, name = layer.quant_method, type(layer.quant_method).__name__
            if step := getattr(method, "process_weights_after_loading", None):
                what = f"the layout that {name} gives the weights"
                method.process_weights_after_loading = passing_over(what, step, returning(None))
            if isinstance(layer, LinearBase):
                method.apply = passing_over(f"the workspace of {name}", method.apply, _product)
        process(model, *arguments, **keywords)

    base_loader.process_weights_after_loading = process_forgivingly


def _product(layer: Any, x: Any, *rest: object, **named: object) -> Any:
    # The input may be quantized already.
    shape, dtype = (x.orig_shape, x.orig_dtype) if hasattr(x, "orig_shape") else (x.shape, x.dtype)
    width = getattr(layer, "output_size_per_partition", layer.output_size)
    return torch.empty(*shape[:-1], width, dtype=dtype, device="cuda")
