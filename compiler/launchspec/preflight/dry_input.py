"""Reduce a launch to the input of a dry start: what decides the start, without its serving machine."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from launchspec.base.late_text import Parts, Variable
from launchspec.base.secrets import hide_spans, is_secret_name, secrets_in_text
from launchspec.base.source import Folder
from launchspec.base.value_text import as_mapping
from launchspec.catalog.gpus import Card
from launchspec.catalog.images import is_default_build
from launchspec.pipeline.check.deployment.path_arguments import is_inline_template
from launchspec.pipeline.load.recording_source import read_optional
from launchspec.pipeline.resolve.launch.evaluate import Evaluated
from launchspec.pipeline.resolve.launch.model import Launch, ModelConfig, Value
from launchspec.pipeline.resolve.launch.runtime_settings import RUNTIME_FLAGS
from launchspec.pipeline.resolve.launch.serve_flags import SectionValues, ServeFlags
from launchspec.pipeline.resolve.lock.entries import model_folder
from launchspec.pipeline.resolve.sections.targets import NOWHERE
from launchspec.preflight.hardware import NVIDIA_CARDS, reference_cards
from launchspec.preflight.hub_files import HubModel
from launchspec.preflight.model_files import LocalModel, Origin, origin_of
from launchspec.preflight.named_files import find_named
from launchspec.preflight.outcome import NoVerdictError
from launchspec.preflight.releases import named_release, release_to_build

# Addresses and paths of the serving machine. Without them, more launches share a dry start.
_MACHINE_FLAGS = re.compile(
    r"host|port|uds|grpc-port|root-path|ssl-.*|served-model-name|download-dir|log-config-file"
    r"|master-(addr|port)|data-parallel-(address|rpc-port|supervisor-port)|allowed-local-media-path|device-ids"
)
_MACHINE_VARIABLES = re.compile(
    r"HOME|USER|TMP.*|(LD|DYLD|HF|HUGGING_FACE|XDG|AWS|LAUNCHSPEC|FLA|NCCL|GLOO|NVIDIA|TRITON|OMP)_.*|PYTHON.*"
    r"|.*(PATH|_DIR|_ROOT|_HOME|_FOLDER|_PROXY|_HOST|_IP|_PORT)"
    r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|VLLM_(LOGGING_.*|CONFIGURE_LOGGING|TRACE_FUNCTION|USE_MODELSCOPE|PLUGINS)",
    re.IGNORECASE,
)
_NO_TEMPLATE = "not-here.jinja"
# The flags that may name a parser from each kind of plugin.
_PLUGIN_FLAGS = {
    "tool-parser-plugin": ("tool-call-parser", "enable-auto-tool-choice"),
    "reasoning-parser-plugin": ("reasoning-parser",),
}
# A launch that silences one of these relies on a fork or a plugin.
_FORK_RULES = {"unknown-flag", "unknown-json-key", "unknown-choice", "refused-value"}

# Flags of `serve` and, in capitals, variables. None leaves one out.
Settings = Mapping[str, str | float | bool | None]


class DryRunInput(NamedTuple):
    """The inputs of one dry start."""

    release: str  # with --python, it is empty if the launch names none
    card: Card | None
    gpus: int | None  # on its machine
    model: str
    flags: Mapping[str, tuple[str, ...]]  # the words of each flag, by its full name
    env: Mapping[str, str]
    folders: Mapping[str, Origin]  # what must be in its working folder, by the name that the flags use
    not_looked_at: tuple[str, ...] = ()
    needs_fork: bool = False  # it has flags or variables that stock vLLM lacks
    secrets: frozenset[str] = frozenset()  # to mask in what vLLM prints
    variables: frozenset[str] = frozenset()  # the values that --set gave, to mask in the stored log too
    reference_cards: tuple[str, ...] = NVIDIA_CARDS  # to try if there is no `card`
    other_build: bool = False  # its image may have another build of vLLM than the package index has
    tries_all_parsers: bool = False  # else the others are tried only if one of the launch's own fails
    stops_at_pool: bool = False  # it builds no API server and sends no request
    stops_at_server: bool = False  # its requests go to the engine, and it builds no API server

    @property
    def arguments(self) -> list[str]:
        return [self.model, *(word for words in self.flags.values() for word in words)]

    @property
    def serve(self) -> ServeFlags:
        """The flags as a ServeFlags, without positions."""
        return ServeFlags(
            (name, Value(None, words[-1:], tuple((word,) for word in words), NOWHERE))
            for name, words in self.flags.items()
        )

    def changed(self, settings: Settings) -> DryRunInput:
        """Return the input with these settings."""
        flags, env = dict(self.flags), dict(self.env)
        for name, value in settings.items():
            if value is None:
                flags.pop(name, None)
                env.pop(name, None)
            elif name.isupper():
                env[name] = str(value)
            elif isinstance(value, bool):
                flags[name] = (f"--{name}" if value else f"--no-{name}",)
            else:
                flags[name] = f"--{name}", str(value)
        return self._replace(flags=flags, env=env)


def dry_run_input(launch: Launch, values: Evaluated, specs: Path, own_python: bool) -> DryRunInput:
    """Build the input. With `own_python`, the user named the Python, which may have the launch's fork."""
    if "model" not in values.serve:
        raise NoVerdictError("it has no serve.model, so its `vllm serve` command is not in the specs")
    return _Builder(launch, values, specs, own_python).build()


def _default_text(parts: Parts) -> str | None:
    """Return the text with each start-time variable at its default, or None if one has no default."""
    texts = [part.default_text if isinstance(part, Variable) else part for part in parts]
    return None if None in texts else "".join(map(str, texts))


class _Builder:
    def __init__(self, launch: Launch, values: Evaluated, specs: Path, own_python: bool) -> None:
        self._launch = launch
        self._values = values
        self._specs = specs
        self._own_python = own_python
        self._serve = ServeFlags.of(values.serve, launch.vllm)
        del self._serve["model"]
        self._folders: dict[str, Origin] = {}
        self._skipped: list[str] = []
        self._needs_fork = False

    def build(self) -> DryRunInput:
        launch = self._launch
        release = (named_release(launch) or "") if self._own_python else release_to_build(launch, self._specs)
        if "config" in self._serve:
            hint = "`launchspec import` turns that file into a spec"
            raise NoVerdictError("some of its arguments are in the file that `config` names", hint)
        references = reference_cards(launch, self._values, self._serve)
        self._drop_fork_flags()
        model = self._model()
        flags = {name: self._words(name, value) for name, value in self._serve.items() if self._is_kept(name)}
        env = self._env()
        card, gpus = launch.gpu.card if launch.gpu else None, self._gpus(references != NVIDIA_CARDS)
        skipped = tuple(self._skipped)
        start = DryRunInput(release, card, gpus, model, flags, env, self._folders, skipped, self._needs_fork)
        image = self._values.container.get("image")
        other_build = image is not None and not is_default_build(image.text)
        return start._replace(reference_cards=references, other_build=other_build)

    def _gpus(self, on_amd: bool) -> int | None:
        makers = ("CUDA", "HIP", "ROCR") if on_amd else ("CUDA",)
        visible = filter(None, (self._values.env.get(f"{maker}_VISIBLE_DEVICES") for maker in makers))
        listed = (len(re.findall(r"[^,\s]+", _default_text(value.parts) or "")) for value in visible)
        return min(filter(None, (self._launch.gpu and self._launch.gpu.count, *listed)), default=None)

    def _is_kept(self, name: str) -> bool:
        """Check that the dry start gets this flag, and note it if a file that it names goes unchecked."""
        if name in RUNTIME_FLAGS and self._serve[name].data == RUNTIME_FLAGS[name]:
            return False
        named_file = name == "generation-config" and self._serve[name].text not in ("auto", "vllm")
        if named_file or (name in _PLUGIN_FLAGS and not self._plugin(name)):
            self._skipped.append(f"what `{name}` names")
            return False
        return not (_MACHINE_FLAGS.fullmatch(name) or (is_secret_name(name)))

    def _drop_fork_flags(self) -> None:
        """Remove the flags that need a plugin or a fork, which the dry start does not have."""
        launch = self._launch
        plugin_parsers = "unknown-parser" in launch.allow and not self._own_python
        unknown = [
            flag
            for plugin, flags in _PLUGIN_FLAGS.items()
            for flag in flags
            if (plugin in self._serve and not self._plugin(plugin)) or plugin_parsers
        ]
        if launch.vllm and not self._own_python:
            stock = launch.vllm.known.find(release_to_build(launch, self._specs))
            extra = [name for name in self._serve if _is_listed(name, launch.vllm.extra_flags)]
            self._needs_fork = bool(
                extra
                or any(_is_listed(name, launch.vllm.extra_env) for name in self._values.env)
                or any("." in name for name in launch.vllm.extra_flags)
                or not launch.vllm.catalog.is_stock
                or launch.allow & _FORK_RULES
            )
            unknown += (name for name in extra if not (stock and stock.flag(name)))
        if self._needs_fork:
            self._skipped.append("what its fork or plugin changes, since --python does not name one")
        self._skipped += (f"`{name}`" for name in unknown if self._serve.pop(name, None))

    def _env(self) -> dict[str, str]:
        texts = {
            name: _default_text(value.parts)
            for name, value in sorted(self._values.env.items())
            if not (_MACHINE_VARIABLES.fullmatch(name) or is_secret_name(name))
        }
        for name in (name for name in texts if texts[name] is None):
            if name.startswith("VLLM_"):
                self._required_text(self._values.env[name].parts, name)
            self._skipped.append(f"{name}, which is known only at start")
        # A path is the serving machine's, whatever its variable is called, and a library may write there.
        kept = {name: text for name, text in texts.items() if text is not None}
        return {
            name: _without_secrets(text) for name, text in kept.items() if not text.startswith(("/", "~"))
        }

    def _words(self, name: str, value: Value) -> tuple[str, ...]:
        draft = self._launch.model_config and self._launch.model_config.draft
        if name == "spec-model":
            return f"--{name}", self._add_folder(value.parts, draft or None, None, "model-config.draft")
        if name == "chat-template" and value.words:
            return f"--{name}", self._chat_template(value)
        if name in _PLUGIN_FLAGS:
            return f"--{name}", str(self._plugin(name))
        if name in ("tokenizer", "hf-config-path"):
            return self._tokenizer_or_config(name, value)
        if name == "lora-modules":
            return f"--{name}", *(self._adapter(word, value) for word in value.words[1:])
        words = tuple(_without_secrets(self._required_text(word, name)) for word in value.words)
        return self._with_draft(words, draft or None) if name == "speculative-config" and words else words

    def _named_file(self, value: Value) -> Path | None:
        path = _default_text(value.parts)
        return (
            find_named(path, value.at, SectionValues(self._values.container), self._specs) if path else None
        )

    def _plugin(self, flag: str) -> Path | None:
        """Return a parser plugin's file, if it is here. It may need any package of the user's Python."""
        return self._named_file(self._serve[flag]) if self._own_python else None

    def _chat_template(self, value: Value) -> str:
        """Return the template's text, else a name for the dry start to look for among vLLM's own."""
        text = _default_text(value.parts)
        if text is not None and is_inline_template(text):
            return text
        path = self._named_file(value)
        if path and is_inline_template(template := read_optional(Folder(path.parent), path.name) or ""):
            return template
        return _NO_TEMPLATE if text is None or "/" in text else text

    def _required_text(self, parts: Parts, name: str) -> str:
        if (text := _default_text(parts)) is None:
            variable = next(p.name for p in parts if isinstance(p, Variable) and p.default is None)
            raise NoVerdictError(f"{name} is known only at start", f"give it with --set {variable}=VALUE")
        return text

    def _revision(self, flag: str) -> str | None:
        return self._required_text(self._serve[flag].parts, flag) if flag in self._serve else None

    def _model(self) -> str:
        parts, files = self._values.serve["model"].parts, self._launch.model_config
        return self._add_folder(parts, files, self._revision("revision"), "model-config")

    def _tokenizer_or_config(self, name: str, value: Value) -> tuple[str, ...]:
        """Return the flag's words. With `model-config` the hub is not asked, so the flag gets no files."""
        if self._launch.model_config:
            if name != "tokenizer" or value.parts == self._values.serve["model"].parts:
                return ()
            self._folders["no-tokenizer"] = LocalModel(None, None)
            return f"--{name}", "no-tokenizer"
        revision = self._revision("tokenizer-revision" if name == "tokenizer" else "revision")
        return f"--{name}", self._add_folder(value.parts, None, revision, "model-config")

    def _adapter(self, word: Parts, value: Value) -> str:
        """Point an adapter at the folder of its files, which is empty if they are not at hand."""
        text = _default_text(word) or ("" if word == ("",) else "late=")
        settings, (name, equals, plain) = as_mapping(text), text.partition("=")
        path = settings.get("path") if settings else plain
        if not isinstance(path, str) or not (settings or (equals and "," not in text)):
            return text  # vLLM says what is wrong with it
        locked = any(entry[:2] == ("adapter", path) for entry in self._launch.locked)
        origin: Origin = LocalModel(None, None)
        if locked and self._launch.model_config:
            origin = LocalModel(None, self._specs / model_folder(path))
        else:
            found = find_named(path, value.at, SectionValues(self._values.container), self._specs)
            with suppress(NoVerdictError):
                origin = origin_of(os.path.expanduser(found or path), None, "lora-modules")
        if isinstance(origin, HubModel):
            origin = LocalModel(None, None) if self._launch.model_config else origin._replace(optional=True)
        # A release that splits the word at each = must still find them all.
        folder = self._place("adapter" + "=" * path.count("="), origin)
        return json.dumps(settings | {"path": folder}) if settings else f"{name}={folder}"

    def _with_draft(self, words: tuple[str, ...], files: ModelConfig | None) -> tuple[str, ...]:
        """Point the `model` of speculative-config at the folder of its files."""
        try:
            settings = json.loads(words[-1])
        except ValueError:
            return words  # vLLM says what is wrong with it
        name = settings.get("model") if isinstance(settings, dict) else None
        if not isinstance(name, str) or not (files or "/" in name):
            return words  # no model, or a method's name such as ngram
        is_target = name == _default_text(self._values.serve["model"].parts) and not files
        revision = settings.get("revision")
        path = (
            self._model() if is_target else self._add_folder((name,), files, revision, "model-config.draft")
        )
        return *words[:-1], json.dumps(settings | {"model": path})

    def _add_folder(self, parts: Parts, files: ModelConfig | None, revision: str | None, key: str) -> str:
        """Record where a model's files come from, and return the relative path at which vLLM finds them.

        The path is the model's own name if possible, since vLLM reads meaning into names such as "eagle3".
        """
        is_late = files and _default_text(parts) is None
        name = "".join(map(str, parts)) if is_late else self._required_text(parts, "the model")
        if re.search(r"\.gguf$|-gguf:\w+$", name, re.IGNORECASE):
            raise NoVerdictError(
                "a GGUF model has its shapes inside its weights, which preflight does not load"
            )
        # Mask first, since a secret whose signs are replaced is no longer recognised.
        last = _without_secrets(name).partition("?")[0].split("/")[-2:]
        steps = (re.sub(r"[^\w.-]", "_", step).lstrip(".-")[:100] for step in last)
        path = posixpath.join("", *filter(None, steps)) or "model"
        if files:
            folder = self._specs / files.folder if files.folder else None
            is_served = bool(folder and os.path.isdir(name) and os.path.samefile(folder, name))
            origin: Origin = LocalModel(files.file.text, folder, is_served)
        else:
            origin = origin_of(name, revision, key)
        return self._place(path, origin)

    def _place(self, path: str, origin: Origin) -> str:
        while self._folders.setdefault(path, origin) != origin:
            path += "_"
        return path


def _without_secrets(text: str) -> str:
    """Replace the passwords and tokens inside a value. A dry start connects to nothing, so it needs none."""
    hidden = hide_spans(text, (span[:2] for span in secrets_in_text(text)))
    # JSON must stay JSON. What vLLM then prints of it is masked.
    return text if as_mapping(text) and not as_mapping(hidden) else hidden


def _is_listed(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
