"""Tell what kind of file a text is, and find its starts."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.yaml_tree import Map
from launchspec.importer.formats.recipe import is_recipe
from launchspec.scan.command import MENTIONS_START
from launchspec.scan.formats import recipe
from launchspec.scan.formats.compose import follow_compose
from launchspec.scan.formats.dockerfile import follow_dockerfile
from launchspec.scan.formats.env_file import follow_env_file, follow_listed, follow_variables
from launchspec.scan.formats.helm_values import follow_production_stack
from launchspec.scan.formats.kubernetes import follow_operations, follow_pods
from launchspec.scan.formats.script import follow_script
from launchspec.scan.formats.serve_config import follow_config
from launchspec.scan.formats.systemd import follow_unit
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.yaml_node import YamlNode, read_nodes
from launchspec.shell.traced import GAP, Traced

Finder = Callable[[Search, Traced, FoundStart], None]

MAX_FILE = 2**21
# A file without this has nothing of vLLM's.
MAY_HOLD_VLLM = re.compile(r"vllm|llm-d|huggingface|modelCommand|modelSpec|base_args", re.IGNORECASE)

_HERE_DOCUMENT = re.compile(
    r"""^(.*)<<-?[ \t]*(["'\\]?)(\w+)["']?(.*)\n((?:.*\n){0,500}?)\t*\3$""", re.MULTILINE
)
_USES_INPUT = re.compile(r"\b(?:sbatch|ssh|bash|sh|tee|kubectl|oc|helm|docker|srun)\b|>\s*[^&\s]")
_COMMAND_LINE = re.compile(
    r"^[ \t]*(?:- )?(?:exec |nohup |ExecStart=)?[\w/.$-]*vllm serve [^\n]*(?:--(?!help)|\\$)", re.M
)
_MAY_RUN_IT = re.compile(r"\bserve\b|-m\s|docker|podman|nerdctl|vllm[\w-]*\.sh|vllm-openai", re.IGNORECASE)
_SCRIPT_KEYS = re.compile(r"run|command|cmd|script|shell|entrypoint|runcmd")


def find_starts(file: SourceFile, is_config: bool = False) -> Search:
    """All that can be told of a file's starts. `is_config` says that a start names it with --config."""
    search, source = Search(file), Traced.of(file)
    outer = FoundStart("script", Position(file))
    try:
        if len(file.text) > MAX_FILE:
            search.give_up(f"the file is larger than {MAX_FILE >> 20} MiB", Position(file))
        elif is_config:
            for document in read_nodes(source, search)[0]:
                follow_config(search, document, outer, is_named=True)
        else:
            (finder_by_name(file.name, file.text) or _finder_by_content(file.text))(search, source, outer)
    except SpecError as error:
        search.give_up_on(error, source)
    except RecursionError:
        search.give_up("its commands are nested too deeply to follow", Position(file))
    if not search.starts and not search.problems and (line := _COMMAND_LINE.search(file.text)):
        search.give_up("this looks like a start of vLLM, but not how it is run", source.group(line).at)
    return search


def finder_by_name(path: str, head: str = "") -> Finder | None:
    """The finder for a file with this name and first line, if they tell."""
    name = os.path.basename(path).lower()
    name = re.sub(r"\.(j2|jinja2?|tpl|tftpl|tmpl|template|example|sample|in)$", "", name)
    if name.endswith((".yaml", ".yml", ".json", ".gotmpl")) or name == "kustomization":
        return _follow_yaml
    if name.endswith((".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".sub", ".pbs")):
        return _follow_shell
    if name.endswith(".service") or (name.endswith(".conf") and ".service.d" in path):
        return follow_unit
    if re.search(r"(^|[._-])(docker|container)file($|[._-])", name) and not name.endswith((".md", "ignore")):
        return follow_dockerfile
    if re.search(r"(^|[.-])env(rc)?($|\.)", name) and not name.endswith((".py", ".js", ".ts", ".md", ".go")):
        return _follow_env
    if path.endswith((".tpl", ".tftpl")) and not name.startswith("_") and "." not in name:
        return _follow_yaml
    return _follow_shell if re.match(r"#!.*\b(ba|z|da|k)?sh\b", head) else None


def _finder_by_content(text: str) -> Finder:
    for pattern, finder in (
        (r"^\[Service\]", follow_unit),
        (r"^(apiVersion|services):", _follow_yaml),
        (r"^FROM \S+", follow_dockerfile),
        (r"^[ \t]*```", recipe.follow_markdown),
        (r"\A(?:[ \t]*(?:#.*)?\n)*+(?:---|[\w-]+:\s)", _follow_yaml),
    ):
        if re.search(pattern, text, re.MULTILINE):
            return finder
    return _follow_env


def _follow_env(search: Search, source: Traced, outer: FoundStart) -> None:
    found = len(search.starts)
    if MENTIONS_START.search(re.sub(r"(?m)^\s*(#|(export )?\w+=\S*$).*", "", source.text)):
        _follow_shell(search, source, outer)
    if len(search.starts) == found and re.search(r"VLLM|--\w+-\w", source.text):
        follow_env_file(search, source, outer)


def _follow_shell(search: Search, source: Traced, outer: FoundStart) -> None:
    if not MAY_HOLD_VLLM.search(source.text) or not _MAY_RUN_IT.search(source.text):
        return
    if re.search(r"^#SBATCH\b", source.text, re.MULTILINE):
        outer = outer._replace(kind="Slurm job")
    follow_script(search, source, outer)
    for found in _HERE_DOCUMENT.finditer(source.text) if "<<" in source.text else ():
        head = found[1] + found[4]
        if re.search(r"\.ya?ml\b", head) or (MENTIONS_START.search(found[5]) and _USES_INPUT.search(head)):
            body = source.group(found, 5)
            if not found[2]:
                body = body.sub(r"\\[\\$`]|\$\w+|\$\{[^}]*\}", lambda m: m[0][1] if m[0][0] == "\\" else GAP)
            finder = _finder_by_content(body.text)
            inner = outer._replace(guessed=True, partial=True)
            known = len(search.problems)
            (follow_script if finder is _follow_env else finder)(search, body, inner)
            if not MENTIONS_START.search(body.text):
                del search.problems[known:]


def _follow_yaml(search: Search, source: Traced, outer: FoundStart) -> None:
    try:
        documents, is_template = read_nodes(source, search)
    except SpecError as error:
        search.give_up_on(error, source)
        return
    outer = outer._replace(partial=True, guessed=True) if is_template else outer
    for document in documents:
        for one in document.get("items").items() if document.get("kind").data == "List" else [document]:
            _follow_document(search, one, outer)


def _follow_document(search: Search, document: YamlNode, outer: FoundStart) -> None:
    keys, text = document.entries().keys(), document.source.text
    if document.items():
        follow_operations(search, document, outer)
    elif "kind" in keys and "apiVersion" not in keys and "spec" not in keys and "patches" not in keys:
        return  # a spec, or another tool's file
    elif document.get("services").entries():
        follow_compose(search, document, outer)
    elif {"meta", "model"} <= keys or "deploy_type" in keys:
        recipe.follow_site_entry(search, document, outer)
    elif isinstance(document.data, Map) and is_recipe(document.data) and _runs_vllm(document):
        recipe.follow_recipe(search, document, outer)
    elif "vllm_config" in text and any(
        path[-2:] == ("backend", "vllm_config") for path, _ in document.walk()
    ):
        recipe.follow_srt_slurm(search, document, outer)
    elif "ontainer" in text or "predictor" in text or MAY_HOLD_VLLM.search(text):
        if document.get("kind").data != "CustomResourceDefinition":
            follow_pods(search, document, outer._replace(kind="Helm values"))
            _follow_embedded(search, document, outer)
        follow_config(search, document, outer)
    else:
        follow_config(search, document, outer)


def _runs_vllm(document: YamlNode) -> bool:
    command = document.get("command")
    if command:
        return bool(MENTIONS_START.search(str(command.data)))
    return str(document.get("runtime").data).startswith("vllm") and bool(document.get("model"))


def _follow_embedded(search: Search, document: YamlNode, outer: FoundStart) -> None:
    """Follow what it holds besides pods: a chart's models, patches, scripts and a ConfigMap's files."""
    for path, node in document.walk():
        key = path[-1] if path else ""
        if key == "servingEngineSpec":
            follow_production_stack(search, node, outer)
        elif path == ("data",) and document.get("kind").data == "ConfigMap":
            follow_variables(search, outer._replace(kind="ConfigMap", env=node.variables()))
        elif "ontainer" in "".join(path):
            continue
        elif isinstance(node.data, Map):
            if "vllm" in document.source.text.lower() and "sglang" not in "".join(path).lower():
                follow_listed(search, node, outer._replace(kind="list of arguments"))
        elif not isinstance(node.data, str):
            continue
        elif "patch" in key and "\n" in node.data and path[:-1] != ("data",):
            _follow_yaml(search, node.text, outer._replace(partial=True))
        elif path[:-1] == ("data",) and (finder := finder_by_name(key, node.data)):
            finder(search, node.text, outer)
        elif _SCRIPT_KEYS.fullmatch(key) and MENTIONS_START.search(node.data):
            script = node.text.sub(r"\$?\{\{.*?\}\}", lambda _: GAP)
            follow_script(search, script, outer._replace(guessed=True, partial=True))
