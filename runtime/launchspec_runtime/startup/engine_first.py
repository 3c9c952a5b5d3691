"""Load the server's tokenizer while the engine loads the model. vLLM loads it before it starts the engine."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from typing import Any

from launchspec_runtime.import_hooks import replaced, wrap_when_imported
from launchspec_runtime.shortcuts import Shortcut

_FRONTEND = "vllm.v1.engine.async_llm"
_LAUNCHER = "vllm.v1.engine.utils"
# What vLLM passes to its engine client: attributes of the AsyncLLM, or else arguments of its constructor.
_CLIENT_ARGUMENTS = {
    *("vllm_config", "executor_class", "log_stats", "collect_stats"),
    *("client_addresses", "client_count", "client_index"),
}


def install(has_own_template: bool) -> None:
    """Make the server launch its engines before it builds its renderer and its input processor.

    vLLM uses that order itself when it has several API servers, so an engine needs nothing from either.
    """
    wrap_when_imported(_FRONTEND, "AsyncLLM.__init__", functools.partial(_construct, has_own_template))


def _construct(has_own_template: bool, original: Any, llm: Any, *args: Any, **kwargs: Any) -> None:
    try:
        call = inspect.signature(original).bind(llm, *args, **kwargs)
        call.apply_defaults()
        frontend = _Frontend(call.arguments, has_own_template)
        applies = frontend.can_wait()
    except (AttributeError, KeyError, TypeError):
        applies = False
    with contextlib.ExitStack() as patches:
        if applies:
            # vLLM's constructor calls this once it has worked out the client's arguments.
            patches.enter_context(
                replaced(sys.modules[_FRONTEND], "renderer_from_config", lambda _: frontend.launch(patches))
            )
        original(llm, *args, **kwargs)


class _Frontend:
    """Makes three calls of AsyncLLM's constructor in another order, and hands it their results."""

    def __init__(self, arguments: dict[str, Any], has_own_template: bool) -> None:
        self._arguments, self._has_own_template = arguments, has_own_template
        self._config = arguments["vllm_config"]
        self._module: Any = sys.modules[_FRONTEND]
        self._launcher: Any = sys.modules[_LAUNCHER]
        self._make_renderer = self._module.renderer_from_config
        self._make_client = self._module.EngineCoreClient.make_async_mp_client
        self._wait = self._launcher.wait_for_engine_startup
        self._needs = inspect.signature(self._make_client).parameters.keys() - {"renderer"}
        self._renderer = self._processor = None

    def can_wait(self) -> bool:
        model = self._config.model_config
        media = model.multimodal_config
        # With these, the renderer sets up memory that the workers open or measure.
        shares_memory = media and (
            media.mm_processor_cache_type == "shm" or getattr(media, "mm_ipc_gpu_memory_gb", 0)
        )
        is_known = self._needs <= _CLIENT_ARGUMENTS and hasattr(self._module, "InputProcessor")
        return is_known and not (shares_memory or model.skip_tokenizer_init)

    def launch(self, patches: contextlib.ExitStack) -> Any:
        """Start the engines, and return the renderer once they are ready."""
        values = self._arguments | vars(self._arguments["self"])
        with replaced(self._launcher, "wait_for_engine_startup", self._build_while_waiting):
            client = self._make_client(**{name: values[name] for name in self._needs})
        if self._renderer is None:
            self._build()
        stand_in = type("EngineCoreClient", (), {"make_async_mp_client": lambda **_: client})
        patches.enter_context(replaced(self._module, "EngineCoreClient", stand_in))
        patches.enter_context(replaced(self._module, "InputProcessor", lambda *_: self._processor))
        return self._renderer

    def _build_while_waiting(self, socket: Any, *args: Any, **kwargs: Any) -> Any:
        """Build after replying to the engines' greetings, since they do not begin before that."""
        send, replies = socket.send_multipart, []
        engines = self._config.parallel_config.data_parallel_size_local

        def reply(*args: Any, **kwargs: Any) -> None:
            replies.append(send(*args, **kwargs))
            if len(replies) == engines:
                Shortcut.ENGINE_FIRST.note_taken()
                self._build()

        socket.send_multipart = reply
        return self._wait(socket, *args, **kwargs)

    def _build(self) -> None:
        self._renderer = renderer = self._make_renderer(self._config)
        self._processor = self._module.InputProcessor(self._config, renderer)
        if type(renderer).__name__ == "HfRenderer" and not self._has_own_template:
            # The first lookup loads the tokenizer once more. vLLM repeats it, and reports any failure.
            with contextlib.suppress(Exception):
                find_template = sys.modules[type(renderer).__module__].resolve_chat_template
                find_template(renderer.tokenizer, None, None, model_config=self._config.model_config)
        if warm_up := getattr(renderer, "start_mm_warmup_in_background", None):
            warm_up()
