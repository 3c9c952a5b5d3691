"""Capture from a running vLLM server, which returns the routes with each chat completion."""

from __future__ import annotations

import base64
import http.client
import io
import json
import os
import queue
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Sequence
from typing import Any

from launchspec_runtime.trace.layout import fetch_config, read_layout
from launchspec_runtime.trace.model import CaptureError, Deliver, Generation, Prompt, brief, explaining, say
from launchspec_runtime.trace.table import TraceTable
from launchspec_runtime.trace.version_pins import check_pins, commit_in

_QUICK_SECONDS, _GENERATE_SECONDS = 60, 4 * 3600
_BUSY_SECONDS, _FIRST_PAUSE, _LONGEST_PAUSE = 600, 0.1, 10
_MAX_IN_FLIGHT = 64


class ServerSource:
    api = "/v1/chat/completions"
    sees_drafts = False

    def __init__(self, table: TraceTable, url: str) -> None:
        if urllib.parse.urlsplit(url).scheme not in ("http", "https"):
            raise CaptureError(f"{url} is not a server's address", "write it like http://127.0.0.1:8000")
        self._table, self._url = table, url.rstrip("/").removesuffix("/v1")
        try:
            version = str(self._call("/version")["version"])
            cards = [card for card in self._call("/v1/models")["data"] if not card.get("parent")]
            self._served, root = cards[0]["id"], cards[0]["root"]
        except (KeyError, IndexError, TypeError, AttributeError):
            raise CaptureError(f"{self._url} does not answer as a vLLM server does") from None
        versions = {"vllm_version": version, "vllm_source_commit": commit_in(version)}
        check_pins(table.pins, versions, "server")
        if root != table.model:
            say(f"the server runs {root}; its layers and experts are taken to be those of {table.model}")
        config = fetch_config(table)
        self.layout = read_layout(config, table.model, table.dense_layers)
        dtype = table.option("dtype")
        # A server does not report its settings, so these come from the launch.
        self.environment = {
            **versions,
            "model": root,
            "dtype": config.get("dtype") or config.get("torch_dtype") if dtype in (None, "auto") else dtype,
            "tensor_parallel_size": self._number("tensor-parallel-size") or 1,
            "max_num_batched_tokens": self._number("max-num-batched-tokens"),
            "max_num_seqs": self._number("max-num-seqs"),
            "prefix_caching": table.flag("enable-prefix-caching"),
            "chunked_prefill": table.flag("enable-chunked-prefill"),
            "attention_backend": table.option("attention-backend"),
        }

    def count_tokens(self, text: str) -> int:
        body = {"model": self._served, "prompt": text, "add_special_tokens": False}
        with explaining(f"{self._url}/tokenize gave no count"):
            return int(self._call("/tokenize", body)["count"])

    def generate(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        waiting = list(enumerate(prompts))[::-1]
        results: queue.Queue[tuple[int, Generation | Exception]] = queue.Queue()

        def ask(index: int, prompt: Prompt) -> None:
            try:
                results.put((index, self._complete(prompt)))
            except Exception as error:
                results.put((index, error))

        in_flight, failure = 0, None
        while in_flight or (waiting and not failure):
            if waiting and not failure and in_flight < min(self._number("max-num-seqs") or 8, _MAX_IN_FLIGHT):
                # Daemon threads, so that Ctrl-C does not wait for a long answer.
                threading.Thread(target=ask, args=waiting.pop(), daemon=True).start()
                in_flight += 1
                continue
            index, result = results.get()
            in_flight -= 1
            if isinstance(result, Exception):
                # Raise later, so that the answers still in flight are saved.
                failure = failure or result
            else:
                deliver(index, result)
        if failure:
            raise failure

    def close(self) -> None:
        """Do nothing, since no connection stays open between requests."""

    def _number(self, name: str) -> int | None:
        text = self._table.option(name) or ""
        return int(text) if text.isdecimal() else None

    def _complete(self, prompt: Prompt) -> Generation:
        import numpy as np

        body = {
            "model": self._served,
            "messages": [{"role": "user", "content": prompt.text}],
            "chat_template_kwargs": self._table.chat_template_kwargs,
            "temperature": 0,
            # Without these, the server would take the penalties from the model's generation config.
            "repetition_penalty": 1,
            "presence_penalty": 0,
            "frequency_penalty": 0,
            "max_tokens": prompt.max_tokens,
            "min_tokens": prompt.max_tokens if prompt.exact else 0,
            "return_token_ids": True,
        }
        try:
            answer = self._call(self.api, body, _GENERATE_SECONDS)
            choice = answer["choices"][0]
            routes = choice.get("routed_experts")
            if routes is not None:
                routes = np.lib.format.read_array(io.BytesIO(base64.b64decode(routes)), allow_pickle=False)
            return Generation(list(answer["prompt_token_ids"]), list(choice["token_ids"]), routes)
        except CaptureError as error:
            raise CaptureError(f"row {prompt.id}: {error}", error.hint) from None
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, MemoryError) as error:
            raise CaptureError(
                f"row {prompt.id}: the server's answer is unreadable: {brief(error)}"
            ) from None

    def _call(self, path: str, body: dict[str, Any] | None = None, seconds: int = _QUICK_SECONDS) -> Any:
        content = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, content, {"Content-Type": "application/json"})
        if key := os.environ.get("VLLM_API_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        try:
            return _send_with_retries(request, seconds)
        except urllib.error.HTTPError as error:
            hint = "set VLLM_API_KEY to the server's key" if error.code in (401, 403) else ""
            raise CaptureError(f"{request.full_url} answered {error.code}: {_reason(error)}", hint) from None
        except (OSError, http.client.HTTPException) as error:
            raise CaptureError(
                f"no answer from {request.full_url}: {getattr(error, 'reason', error)}",
                "start the server with --enable-return-routed-experts, then run this again",
            ) from None
        except ValueError:
            raise CaptureError(f"{request.full_url} did not answer with JSON") from None


def _send_with_retries(request: urllib.request.Request, seconds: int) -> Any:
    """Send the request, and retry with exponential backoff while the server's queue is full."""
    give_up, pause = time.monotonic() + min(seconds, _BUSY_SECONDS), _FIRST_PAUSE
    while True:
        try:
            with urllib.request.urlopen(request, timeout=seconds) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code not in (429, 503) or time.monotonic() + pause > give_up:
                raise
            error.close()
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _reason(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.loads(error.read(1 << 16))["error"]["message"])[:400]
    except (OSError, ValueError, KeyError, TypeError, http.client.HTTPException):
        return str(error.reason)
