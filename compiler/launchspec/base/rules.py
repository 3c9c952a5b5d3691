"""The table of rules. Every problem is made by one of them, and carries its name.

Users' specs and scripts use these names, so a name never changes. `make docs` lists them in
docs/reference/rules.md.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, unique
from typing import Literal

from launchspec.base.problems import Position, Problem, SpecError


class RuleGroup(Enum):
    """The subject of a rule. The value is its heading in the manual."""

    VLLM = "Findings about vLLM"
    DEPLOYMENT = "Findings about the deployment"
    KERNELS = "Findings about kernel choices"
    SPEC = "Malformed specs"
    COMMAND = "Problems of a command"


_VLLM, _DEPLOYMENT, _KERNELS, _SPEC, _COMMAND = RuleGroup


@unique
class Rule(Enum):
    """A rule: its group, its summary, and "warning" if it is not an error."""

    UNKNOWN_FLAG = _VLLM, "The vLLM release has no flag of this name."
    AMBIGUOUS_FLAG = _VLLM, "An abbreviated flag matches several flags."
    UNKNOWN_JSON_KEY = _VLLM, "A JSON flag has a key that the release does not know."
    UNKNOWN_VARIABLE = _VLLM, "The release does not read this `VLLM_*` variable."
    REFUSED_VALUE = _VLLM, "The release rejects this value for its flag, key or variable, or Docker does."
    OUT_OF_RANGE = _VLLM, "A number is outside the allowed range. A warning if it may be unused."
    UNKNOWN_PARSER = _VLLM, "No parser of this name is built in. An error in the official image.", "warning"
    UNKNOWN_CHOICE = _VLLM, "A name, such as a quantization method, is not built into vLLM.", "warning"
    MISREAD_VALUE = _VLLM, "vLLM reads the value as something else. An error if it is lost.", "warning"
    DEPRECATED_FLAG = _VLLM, "The release marks the flag as deprecated.", "warning"
    UNKNOWN_ENTRY_POINT = _VLLM, "The release lacks this module or subcommand. A warning if it may not run."
    DEPRECATED_ENTRY_POINT = _VLLM, "The release deprecates this module or subcommand.", "warning"
    REPEATED_FLAG = _VLLM, "The same flag is given twice, in different spellings.", "warning"
    MISSING_TOOL_PARSER = _VLLM, "`enable-auto-tool-choice` is set without `tool-call-parser`."
    REFUSED_TOGETHER = _VLLM, "A setting needs another that is missing, or conflicts with another."
    INDIVISIBLE_HEADS = _VLLM, "The model's heads are not divisible by the tensor parallel size."
    CONTEXT_TOO_LONG = _VLLM, "`max-model-len` exceeds the model's context length."
    POOL_TOO_SMALL = _VLLM, "A KV cache of fixed size cannot hold one request of full length."
    POOL_UNKNOWN = _VLLM, "A fixed KV cache size cannot be checked from this model's config."
    BAD_MODEL_FILE = _VLLM, "A model's or an adapter's file that a check needs is damaged."
    UNUSED_TOOL_PARSER = _VLLM, "`tool-call-parser` is set without `enable-auto-tool-choice`.", "warning"
    NO_CHAT_TEMPLATE = _VLLM, "Neither the model's folder nor the launch has a chat template.", "warning"
    ADAPTER_RANK = _VLLM, "A LoRA adapter's rank is above `max-lora-rank`."
    MISPLACED_OVERRIDE = _VLLM, "An `hf-overrides` key is at the wrong level. A warning if it may apply."
    WRONG_RUNNER = _VLLM, "A reranker, embedding or reward model starts for another task.", "warning"
    UNSCALED_KV_CACHE = _VLLM, "An e5m2 KV cache is known to corrupt this model's answers.", "warning"
    NO_GGUF_LOADER = _VLLM, "The release cannot load GGUF weights. A warning if a plugin may be installed."
    NO_AUDIO_DECODER = _VLLM, "The official image cannot decode a speech model's audio.", "warning"
    NO_HARMONY_VOCABULARY = _VLLM, "gpt-oss runs offline, and its vocabulary needs a download.", "warning"
    DEBUGGING_LEFT_ON = _VLLM, "A debugging variable that slows the server is on by default.", "warning"
    EMPTY_API_KEY = _VLLM, "The API key is empty by default, which disables authentication.", "warning"
    IMAGE_RELEASE = _VLLM, "The official image's tag and `vllm` name different releases.", "warning"
    IDLE_SETTING = _VLLM, "A setting has no effect because of another."
    UNCHECKED_RELEASE = _VLLM, "The image or pip's pin names a release that has no catalog."
    REPEATED_COMMAND = _VLLM, "The arguments repeat `vllm serve`, or join a flag and its value in one word."
    WRONG_COMMAND = _VLLM, "`vllm serve`, or the API server's module, refuses or ignores this argument."
    RUNTIME_NEEDS_NEWER_VLLM = _VLLM, "The release is too old for kernel pins, warmup or a start cache."
    AMBIGUOUS_TEXT = _VLLM, "Unquoted text in JSON looks like a null, a boolean or a number.", "warning"
    NOTHING_TO_REMOVE = _VLLM, "A `null` in JSON removes no key, and is not passed to vLLM.", "warning"
    UNTYPED_SWITCH = _VLLM, "A switch without a `type` sets a JSON key to a string.", "warning"
    JOINED_BY_SPACES = _VLLM, "A list needs commas or colons, not spaces. A warning if it may still work."
    UNEXPANDED_TEXT = _VLLM, "Plain text looks like `${NAME}` or `{{ name }}`, and stays so.", "warning"
    WARMUP_OUTDATED = _VLLM, "The release lacks the function that a warmup adapter calls.", "warning"
    START_REFUSED = _VLLM, "In `preflight`, vLLM's own start-up code failed."
    REQUEST_FAILS = (
        _VLLM,
        "In `preflight` or `record`, the server starts, and then fails an ordinary request.",
    )
    KERNEL_MAY_FAIL = (
        _VLLM,
        "In `preflight`, a kernel fails on the card, unless the launch's build differs.",
        "warning",
    )
    TIGHT_FIT = _VLLM, "In `preflight`, the launch fits only at the best memory estimate.", "warning"
    WRONG_TOOL_PARSER = _VLLM, "In `preflight`, the chat template's tool call is not parsed.", "warning"
    WRONG_REASONING_PARSER = _VLLM, "In `preflight`, reasoning is not told from the answer.", "warning"
    START_UNKNOWN = _VLLM, "`preflight` could not determine whether the launch starts."

    NODES_DISAGREE = _DEPLOYMENT, "The nodes' settings differ. A warning if vLLM may still start."
    UNEVEN_GPUS = _DEPLOYMENT, "The nodes cannot have equal GPUs. A warning if a size may be added."
    NNODES_WITH_RAY = _DEPLOYMENT, "`nnodes` is set together with Ray."
    WRONG_NODE_ROLE = _DEPLOYMENT, "A node after rank 0 is not headless, or a headless one has API servers."
    REPLICA_RANKS = _DEPLOYMENT, "A data-parallel rank is assigned to two nodes, or to none."
    NO_HEAD_ADDRESS = _DEPLOYMENT, "A node lacks rank 0's address. A warning if it may still find it."
    LOOPBACK_ADDRESS = _DEPLOYMENT, "Other machines may be told to connect to loopback.", "warning"
    UNKNOWN_MAPPED_FLAG = _DEPLOYMENT, "A target's `map` seems to name a misspelt flag.", "warning"
    RUNTIME_OMITTED = _DEPLOYMENT, "Every target omits a setting that kernel pins or warmup need."
    TOO_FEW_GPUS = _DEPLOYMENT, "The parallel sizes need more GPUs. A warning if the count is uncertain."
    CONTAINER_WITHOUT_GPU = _DEPLOYMENT, "The container is given no GPU.", "warning"
    IMAGE_FOR_OTHER_GPU = _DEPLOYMENT, "The image is for another maker's GPUs. A warning if it may not run."
    HOST_GPU_IDS = _DEPLOYMENT, "The container has no GPU of this index. A warning if enough remain."
    SMALL_SHARED_MEMORY = _DEPLOYMENT, "Several ranks share a `/dev/shm` of less than 1 GB.", "warning"
    OFFLOAD_EXCEEDS_SHM = _DEPLOYMENT, "Offloading exceeds `/dev/shm` or memory. A warning if it may fit."
    FILE_NOT_MOUNTED = _DEPLOYMENT, "No volume mounts an argument's path. A warning if the image may have it."
    GLOB_IN_ARGUMENTS = _DEPLOYMENT, "A shell may expand an argument as a file pattern.", "warning"
    TOO_LONG_TO_START = _DEPLOYMENT, "An argument or a variable exceeds Linux's limit for a process."
    UNREACHABLE_PROBE = _DEPLOYMENT, "A pod's probe cannot reach vLLM. A warning behind your own command."
    PROBE_ENDS_START = _DEPLOYMENT, "A probe or health check gives up before a first start ends.", "warning"
    UNREACHABLE_PORT = _DEPLOYMENT, "A published port misses the server. A warning if a script starts it."
    UNENFORCED_API_KEY = _DEPLOYMENT, "A target may start vLLM without the API key that the launch asks for."
    UNWRITABLE_CACHE = _DEPLOYMENT, "The cache is created for root, and the container has another user."
    UNWRITABLE_HOME = _DEPLOYMENT, "vLLM cannot write its caches. An error if it must download.", "warning"
    UNKNOWN_FIELD = _DEPLOYMENT, "Kubernetes or Slurm has no such field, or rejects its value."
    NO_RESTART = _DEPLOYMENT, "It restarts only on failure, but a dead engine exits with 0.", "warning"
    UNKNOWN_REFERENCE = _DEPLOYMENT, "`lock` cannot find or read a model, a revision or an image."
    NOT_LOCKED = _DEPLOYMENT, "The lock lacks a model or an image. An error in `lock --check`.", "warning"
    FLOATING_REFERENCE = _DEPLOYMENT, "In `bundle` and `lock`, a model or image is not pinned.", "warning"
    LITERAL_SECRET = _DEPLOYMENT, "A token or a password is plain text. An error in `bundle`.", "warning"
    NO_START_CACHE = _DEPLOYMENT, "In `bundle`, a launch's start cache is missing.", "warning"
    PAIR_DISAGREES = _DEPLOYMENT, "A prefill and a decode launch differ where their connector needs a match."
    PAIR_UNKNOWN = _DEPLOYMENT, "A prefill and a decode launch cannot be compared."

    UNKNOWN_KERNEL = _KERNELS, "FLA has no kernel of this name. A warning if it may be your own."
    KERNEL_MISMATCH = _KERNELS, "FLA's kernel rejects this choice. A warning for an unknown FLA release."
    UNMATCHED_KERNEL_KEY = _KERNELS, "No call of the kernel can match this key.", "warning"
    CHOICE_NOT_OFFERED = _KERNELS, "The kernel's autotuner omits this config on this GPU.", "warning"

    UNREADABLE_FILE = _SPEC, "A file is missing, cannot be opened, or is not text."
    PAST_LIMIT = _SPEC, "An input, or what it expands to, exceeds a documented limit."
    NEWER_FORMAT = _SPEC, "A file's format needs a later version of launchspec."
    NO_SPECS = _SPEC, "The specs folder contains no spec."
    BAD_YAML = _SPEC, "A file is not valid YAML, or uses a YAML feature that specs do not support."
    MERGE_CONFLICT = _SPEC, "A file contains git's conflict markers."
    EMPTY_FILE = _SPEC, "A spec, or a file that it names, is empty."
    UNKNOWN_KIND = _SPEC, "A document has no `kind`, or an unknown one."
    UNKNOWN_KEY = _SPEC, "A document has a key that its schema does not allow."
    MISSING_KEY = _SPEC, "A document lacks a key that its schema requires."
    WRONG_TYPE = _SPEC, "A value has the wrong type for its key."
    BAD_VALUE = _SPEC, "A value has the right type, but is not allowed for its key."
    BAD_NAME = _SPEC, "A name is not valid for a file, a variable or an object."
    DUPLICATE_NAME = _SPEC, "The same name is defined twice."
    UNKNOWN_NAME = _SPEC, "A base, overlay, launch, table or other named thing does not exist."
    UNKNOWN_RELEASE = _SPEC, "There is no catalog for this vLLM release."
    BAD_ALLOW = _SPEC, "`allow` names an unknown rule, or one that cannot be silenced."
    BASE_CYCLE = _SPEC, "Bases extend one another in a cycle."
    LAYER_CONFLICT = _SPEC, "Two overlays, matrix options or switches disagree on a key."
    BAD_SETTING = _SPEC, "A key or its value cannot be merged, or cannot be passed to a process."
    BAD_MATRIX = _SPEC, "A matrix, or its `include` or `exclude`, is inconsistent."
    BAD_SWITCH = _SPEC, "A switch is declared inconsistently, or is given a value that it rejects."
    BAD_TEMPLATE = _SPEC, "A `$template` cannot be evaluated."
    BAD_COMMAND = _SPEC, "A `$command` is not allowed in this run, or fails."
    BAD_ENV_FILE = _SPEC, "An env file or a script cannot be read without running it."
    BAD_NODES = _SPEC, "`nnodes` or a `node-rank` contradicts the list of nodes."
    BAD_CONTAINER = _SPEC, "`container` has no image, or is not a valid Compose service."
    BAD_MODEL_CONFIG = _SPEC, "`model-config` names no usable `config.json`."
    BAD_LOCK = _SPEC, "A file of the lock is damaged, edited, missing or added."
    BAD_GPU = _SPEC, "`gpu` matches no card or several, or its description is invalid."
    BAD_CATALOG = _SPEC, "A catalog file is damaged, or cannot be built."
    BAD_KERNELS = _SPEC, "Kernel choices are incomplete or ambiguous, or would crash Triton."
    BAD_WARMUP = _SPEC, "A warmup table is inconsistent, or its adapter rejects a case."
    BAD_TRACE = _SPEC, "A trace spec or its fixture is inconsistent."
    VARIABLE_CLASH = _SPEC, "One variable is used for two different things at start."
    UNKNOWN_TARGET = _SPEC, "A target is neither built in nor one of your templates."
    TARGET_CANNOT_HOLD = _SPEC, "A target's file format cannot express a section or a value."
    BAD_TARGET_TEMPLATE = _SPEC, "A target's template fails, is misnamed or leaves out the header."

    USAGE = _COMMAND, "The command's arguments are wrong or incomplete."
    MISSING_DEPENDENCY = _COMMAND, "An extra or a program that the command needs is not installed."
    SYSTEM_ERROR = _COMMAND, "A read or a write failed."
    NO_ANSWER = _COMMAND, "The hub, a registry or the package index could not be reached."
    GIT_FAILED = _COMMAND, "git failed, or does not know a revision."
    FILE_IN_THE_WAY = _COMMAND, "An output path is taken by a file that launchspec did not write."
    WOULD_REMOVE = _COMMAND, "Generated files or lock entries would be removed, probably by accident."
    UNTRACKED_FILE = _COMMAND, "git does not track an input or an output, so a fresh clone lacks it."
    OUTPUT_DRIFTED = _COMMAND, "`bundle` found that the output differs from the specs."
    UNCOMMITTED_SPECS = _COMMAND, "`bundle` found uncommitted changes to the specs."
    BAD_BUNDLE = _COMMAND, "A bundle is empty, damaged or unsafe."
    SIGNING_FAILED = _COMMAND, "A key or a list of signers cannot be used."
    STRICT = _COMMAND, "`--strict` was given, and there are warnings."
    UNMET_NEED = _COMMAND, "`--set` leaves a switch on while one that it needs is off.", "warning"
    CANNOT_IMPORT = _COMMAND, "`import` does not recognise a file, or cannot write an equivalent spec."
    IMPORT_NOTE = _COMMAND, "An imported file or its spec does something that may surprise you.", "warning"
    IMPORTED_SECRET = _COMMAND, "A secret or a placeholder became a variable to set at start.", "warning"
    NOT_UNDERSTOOD = _COMMAND, "`lint` could not check all of a file. A warning if it seems to start no vLLM."
    LOST_ARGUMENTS = _COMMAND, "`lint` found arguments in a place from which they never reach vLLM."
    SERVICE_LINK = _COMMAND, "`lint` found a Service whose name gives vLLM's pod a `VLLM_PORT` that is a URL."
    LOGGED_FAILURE = _COMMAND, "`lint` read a log in which vLLM failed."
    UNKNOWN_METRIC = _COMMAND, "`lint` found a `vllm:` metric that the release does not export."
    DEPRECATED_METRIC = _COMMAND, "`lint` found a metric that the release marks as deprecated.", "warning"
    CANNOT_EDIT = _COMMAND, "A recording cannot be added to a spec because of how the spec is written."
    WORKLOAD_FAILED = _COMMAND, "A workload, a warmup or a capture failed, or gave nothing to record."
    BAD_ROUTES = _COMMAND, "A file of expert routes is damaged, or lacks the data that the command needs."

    def __init__(
        self, group: RuleGroup, summary: str, severity: Literal["error", "warning"] = "error"
    ) -> None:
        self.group = group
        self.summary = summary
        self.severity = severity

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")

    def problem(self, message: str, *positions: Position, hint: str = "", warning: bool = False) -> Problem:
        """Create a problem of this rule. `warning` lowers an error to a warning."""
        return Problem(message, positions, hint, "warning" if warning else self.severity, rule=str(self))

    def error(self, message: str, *positions: Position, hint: str = "") -> SpecError:
        """Create an exception that carries one problem of this rule."""
        return SpecError([self.problem(message, *positions, hint=hint)])


RULES = {str(rule): rule for rule in Rule}
# The rules that `allow` can silence.
FINDINGS = frozenset(name for name, rule in RULES.items() if rule.group not in (_SPEC, _COMMAND))
FIX_OR_ALLOW = "fix each one, or silence it in a layer with allow: [NAME]"


def with_strict_refusal(problems: Iterable[Problem], hint: str = "") -> list[Problem]:
    """Return the problems, followed by the error that --strict adds when there are warnings."""
    return [*problems, Rule.STRICT.problem("--strict refuses a warning", hint=hint)]


def refuse_newer_format(subject: str, found: object, supported: int, *positions: Position) -> None:
    """Refuse a file from a later launchspec. `subject` starts the message, as in "this lock has"."""
    if type(found) is int and found > supported:
        message = f"{subject} format {found}, and this launchspec reads format {supported}"
        raise Rule.NEWER_FORMAT.error(message, *positions, hint="upgrade launchspec")
