"""The table of rules. Every problem is made by one of them, and carries its name.

Users' specs and scripts hold these names, so a name never changes. `make docs` lists them in
docs/reference/rules.md.
"""

from __future__ import annotations

from enum import Enum, unique
from typing import Literal

from launchspec.base.problems import Position, Problem, SpecError


class Group(Enum):
    """What a rule is about. The value is its heading in the manual."""

    VLLM = "Findings about vLLM"
    DEPLOYMENT = "Findings about the deployment"
    KERNELS = "Findings about kernel choices"
    SPEC = "Malformed specs"
    COMMAND = "Problems of a command"


_VLLM, _DEPLOYMENT, _KERNELS, _SPEC, _COMMAND = Group


@unique
class Rule(Enum):
    """A rule: its group, what breaks it, and "warning" where that is no error."""

    UNKNOWN_FLAG = _VLLM, "The release has no such flag."
    AMBIGUOUS_FLAG = _VLLM, "A shortened flag is the start of several."
    UNKNOWN_JSON_KEY = _VLLM, "A JSON flag has no such key in the release."
    UNKNOWN_VARIABLE = _VLLM, "The release reads no such `VLLM_*` variable."
    REFUSED_VALUE = _VLLM, "The release refuses this value for its flag, key or variable."
    OUT_OF_RANGE = _VLLM, "A number is outside the release's bounds. A warning where it may go unused."
    UNKNOWN_PARSER = _VLLM, "The release has no built-in tool or reasoning parser of this name.", "warning"
    UNKNOWN_CHOICE = _VLLM, "Another name, such as a quantization method, is not built in.", "warning"
    MISREAD_VALUE = _VLLM, "vLLM takes the value, but reads it otherwise than it looks.", "warning"
    DEPRECATED_FLAG = _VLLM, "The release marks the flag as deprecated.", "warning"
    REPEATED_FLAG = _VLLM, "One flag is given in two spellings.", "warning"
    MISSING_TOOL_PARSER = _VLLM, "`enable-auto-tool-choice` is on, with no `tool-call-parser`."
    REFUSED_TOGETHER = _VLLM, "vLLM refuses a setting without another, or together with another."
    INDIVISIBLE_HEADS = _VLLM, "The tensor parallel size does not divide the model's heads."
    CONTEXT_TOO_LONG = _VLLM, "`max-model-len` is beyond the model's context."
    POOL_TOO_SMALL = _VLLM, "A KV pool of fixed size cannot hold one full request."
    POOL_UNKNOWN = _VLLM, "The model's config does not say whether a fixed KV pool is enough.", "warning"
    UNUSED_TOOL_PARSER = _VLLM, "`tool-call-parser` is set, with no `enable-auto-tool-choice`.", "warning"
    WRONG_TOOL_PARSER = _VLLM, "The tool parser reads another format than the chat template's.", "warning"
    NO_CHAT_TEMPLATE = _VLLM, "Neither the model's folder nor the launch has a chat template.", "warning"
    ADAPTER_RANK = _VLLM, "A LoRA adapter's rank is above `max-lora-rank`.", "warning"
    MISPLACED_OVERRIDE = _VLLM, "A key of `hf-overrides` is not where the model reads it.", "warning"
    DEBUGGING_LEFT_ON = _VLLM, "A costly variable for debugging is on in a plain start.", "warning"
    EMPTY_API_KEY = _VLLM, "The API key is empty unless it is set at start, so anyone may call.", "warning"
    IMAGE_RELEASE = _VLLM, "The official image's tag names another release than `vllm`.", "warning"
    IDLE_SETTING = _VLLM, "Another setting leaves this one without effect.", "warning"
    REPEATED_COMMAND = _VLLM, "The arguments repeat `vllm serve`, or hold a flag and its value as one word."
    AMBIGUOUS_TEXT = _VLLM, "Unquoted text in JSON looks like a null, a boolean or a number.", "warning"
    NOTHING_TO_REMOVE = _VLLM, "A `null` in JSON removes nothing, and vLLM does not get it.", "warning"
    UNTYPED_SWITCH = _VLLM, "A switch with no type gives a JSON key text.", "warning"
    JOINED_BY_SPACES = (
        _VLLM,
        "A list is joined by spaces, where the variable takes commas or colons.",
        "warning",
    )
    WARMUP_OUTDATED = _VLLM, "The release lacks the function that a warmup adapter calls.", "warning"
    START_REFUSED = _VLLM, "In `preflight`, vLLM's own start-up failed."
    TIGHT_FIT = _VLLM, "In `preflight`, the launch fits only if graphs and buffers are small.", "warning"
    START_UNKNOWN = _VLLM, "`preflight` could not tell whether the launch starts.", "warning"

    NODES_DISAGREE = _DEPLOYMENT, "The nodes of one engine differ. A warning where vLLM may still start."
    UNEVEN_GPUS = _DEPLOYMENT, "The GPUs do not divide among the nodes. A warning where no size is given."
    NNODES_WITH_RAY = _DEPLOYMENT, "`nnodes` is set together with Ray."
    WRONG_NODE_ROLE = _DEPLOYMENT, "A node past rank 0 is not headless, or a headless one has API servers."
    REPLICA_RANKS = _DEPLOYMENT, "A data-parallel rank is on two nodes, or on none."
    NO_HEAD_ADDRESS = _DEPLOYMENT, "The nodes are not told where rank 0 is.", "warning"
    UNKNOWN_MAPPED_FLAG = _DEPLOYMENT, "A target's `map` names what looks like a misspelt flag.", "warning"
    RUNTIME_OMITTED = _DEPLOYMENT, "Every target omits a setting that pins or warmup need."
    TOO_FEW_GPUS = (
        _DEPLOYMENT,
        "The parallel sizes need more GPUs. A warning where the number is not settled.",
    )
    CONTAINER_WITHOUT_GPU = _DEPLOYMENT, "The container is given no GPU.", "warning"
    HOST_GPU_IDS = _DEPLOYMENT, "A GPU is picked by a number that the container does not have.", "warning"
    SMALL_SHARED_MEMORY = _DEPLOYMENT, "Several ranks share a `/dev/shm` of less than 1 GB.", "warning"
    FILE_NOT_MOUNTED = _DEPLOYMENT, "No volume brings a named file or folder into the container.", "warning"
    GLOB_IN_ARGUMENTS = _DEPLOYMENT, "A shell may expand an argument into the names of files.", "warning"
    TOO_LONG_TO_START = _DEPLOYMENT, "An argument or a variable is longer than Linux passes to a process."
    UNREACHABLE_PROBE = _DEPLOYMENT, "A pod's probe cannot reach the server.", "warning"
    UNKNOWN_FIELD = _DEPLOYMENT, "Kubernetes or Slurm has no such field, or does not take this value for it."
    NO_RESTART = (
        _DEPLOYMENT,
        "It restarts only on failure, and vLLM exits with 0 when its engine dies.",
        "warning",
    )
    UNKNOWN_REFERENCE = _DEPLOYMENT, "`lock` finds no such model, revision or image, or may not read it."
    NOT_LOCKED = _DEPLOYMENT, "The lock lacks a model or an image. An error in `lock --check`.", "warning"
    FLOATING_REFERENCE = _DEPLOYMENT, "In `bundle` and `lock`, a model or an image may change.", "warning"
    LITERAL_SECRET = _DEPLOYMENT, "In `bundle`, a launch holds a token or a password as text.", "warning"
    NO_START_CACHE = _DEPLOYMENT, "In `bundle`, the start cache that a launch names is missing.", "warning"
    PAIR_DISAGREES = _DEPLOYMENT, "The halves of a prefill/decode pair differ where their connector may not."

    UNKNOWN_KERNEL = _KERNELS, "FLA has no such kernel. A warning where it may be your own."
    KERNEL_MISMATCH = _KERNELS, "FLA's kernel would not take this choice. A warning for an unlisted FLA."
    UNMATCHED_KERNEL_KEY = _KERNELS, "No call of the kernel can have this key.", "warning"
    CHOICE_NOT_OFFERED = _KERNELS, "The kernel does not offer this choice on this GPU.", "warning"

    UNREADABLE_FILE = _SPEC, "A file is missing, cannot be opened, or is not text."
    PAST_LIMIT = _SPEC, "An input, or what it expands to, is past a stated limit."
    NEWER_FORMAT = _SPEC, "A file is in a format that only a later launchspec reads."
    NO_SPECS = _SPEC, "The specs folder holds no spec."
    BAD_YAML = _SPEC, "A file is not YAML, or uses a part of YAML that specs lack."
    MERGE_CONFLICT = _SPEC, "A file holds the markers of an unfinished merge."
    EMPTY_FILE = _SPEC, "A spec, or a file that it names, is empty."
    UNKNOWN_KIND = _SPEC, "A document has no `kind`, or an unknown one."
    UNKNOWN_KEY = _SPEC, "A document has a key that its schema lacks."
    MISSING_KEY = _SPEC, "A document lacks a key that its schema requires."
    WRONG_TYPE = _SPEC, "A value is of a type that its key does not take."
    BAD_VALUE = _SPEC, "A value is of the right type, but its key does not take it."
    BAD_NAME = _SPEC, "A name cannot be that of a file, a variable or an object."
    DUPLICATE_NAME = _SPEC, "Two things have one name."
    UNKNOWN_NAME = _SPEC, "A base, overlay, launch, table or other named thing does not exist."
    UNKNOWN_RELEASE = _SPEC, "There is no catalog for this vLLM release."
    BAD_ALLOW = _SPEC, "`allow` names no rule, or one that it cannot silence."
    BASE_CYCLE = _SPEC, "Bases extend one another in a circle."
    LAYER_CONFLICT = _SPEC, "Two overlays, matrix options or switches disagree on a key."
    BAD_SETTING = _SPEC, "A key or its value cannot be merged, or given to a process."
    BAD_MATRIX = _SPEC, "A matrix, or its `include` or `exclude`, is inconsistent."
    BAD_SWITCH = _SPEC, "A switch is declared inconsistently, or refuses its value."
    BAD_TEMPLATE = _SPEC, "A `$template` cannot be evaluated."
    BAD_COMMAND = _SPEC, "A `$command` is not allowed in this run, or fails."
    BAD_ENV_FILE = _SPEC, "An env file or a script cannot be read without running it."
    BAD_NODES = _SPEC, "`nnodes` or a `node-rank` contradicts the list of nodes."
    BAD_CONTAINER = _SPEC, "`container` lacks an image, or holds what cannot be one service."
    BAD_MODEL_CONFIG = _SPEC, "`model-config` names no usable `config.json`."
    BAD_LOCK = _SPEC, "A file of the lock is damaged."
    BAD_GPU = _SPEC, "`gpu` names no card or several, or describes one wrongly."
    BAD_CATALOG = _SPEC, "A catalog file is damaged, or cannot be built."
    BAD_KERNELS = _SPEC, "Kernel choices are incomplete or ambiguous, or would crash Triton."
    BAD_WARMUP = _SPEC, "A warmup table is inconsistent, or its adapter refuses a case."
    BAD_TRACE = _SPEC, "A trace spec or its fixture is inconsistent."
    VARIABLE_CLASH = _SPEC, "One variable would have two meanings at start."
    UNKNOWN_TARGET = _SPEC, "A target is neither built in nor one of your templates."
    TARGET_CANNOT_HOLD = _SPEC, "A target has no way to write a section or a value."
    BAD_TARGET_TEMPLATE = _SPEC, "A target's template fails, is misnamed or leaves out the header."

    USAGE = _COMMAND, "The command's arguments are wrong or incomplete."
    MISSING_DEPENDENCY = _COMMAND, "An extra or a program that the command needs is not installed."
    SYSTEM_ERROR = _COMMAND, "The system refused a read or a write."
    NO_ANSWER = _COMMAND, "The hub or a registry could not be reached."
    GIT_FAILED = _COMMAND, "git failed, or does not know a revision."
    FILE_IN_THE_WAY = _COMMAND, "A file that launchspec did not write stands where it would write."
    WOULD_REMOVE = _COMMAND, "Generated files would be removed, and it looks like an accident."
    UNTRACKED_FILE = _COMMAND, "git does not track an input or an output, so a fresh clone lacks it."
    OUTPUT_DRIFTED = _COMMAND, "`bundle` found that the output differs from the specs."
    UNCOMMITTED_SPECS = _COMMAND, "`bundle` found specs that no commit holds."
    BAD_BUNDLE = _COMMAND, "A bundle is empty, damaged or unsafe."
    SIGNING_FAILED = _COMMAND, "A key or a list of signers cannot be used."
    STRICT = _COMMAND, "`--strict` was given, and there are warnings."
    UNMET_NEED = _COMMAND, "`--set` leaves a switch on without one that it needs.", "warning"
    CANNOT_IMPORT = _COMMAND, "`import` does not know a file, or no spec would mean the same."
    IMPORT_NOTE = _COMMAND, "An imported file or its spec does something that may surprise you.", "warning"
    IMPORTED_SECRET = _COMMAND, "A secret or a placeholder became a variable to set at start.", "warning"
    NOT_UNDERSTOOD = _COMMAND, "`lint` could not follow a file, or a part of one.", "warning"
    CANNOT_EDIT = _COMMAND, "A recording cannot be added to a spec as it is written."
    WORKLOAD_FAILED = _COMMAND, "A workload, a warmup or a capture failed, or gave nothing to record."
    BAD_ROUTES = _COMMAND, "A file of expert routes is damaged, or cannot answer the question."

    def __init__(self, group: Group, summary: str, severity: Literal["error", "warning"] = "error") -> None:
        self.group = group
        self.summary = summary
        self.severity = severity

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")

    def problem(self, message: str, *positions: Position, hint: str = "", warning: bool = False) -> Problem:
        """A problem to report. `warning` makes one of what is otherwise an error."""
        return Problem(message, positions, hint, "warning" if warning else self.severity, rule=str(self))

    def error(self, message: str, *positions: Position, hint: str = "") -> SpecError:
        """A problem to raise."""
        return SpecError([self.problem(message, *positions, hint=hint)])


RULES = {str(rule): rule for rule in Rule}
# The rules that `allow` can silence.
FINDINGS = frozenset(name for name, rule in RULES.items() if rule.group not in (_SPEC, _COMMAND))
