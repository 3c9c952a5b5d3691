"""Small kernel choices for tests, and the required bytes worked out without the compiler."""

import hashlib
import json
import textwrap

L2NORM_KEY = [128, 1, "torch.bfloat16", "torch.bfloat16", "torch.float32"]


def config(num_warps=4, **kwargs):
    return {
        "kwargs": kwargs,
        "num_warps": num_warps,
        "num_stages": 3,
        "num_ctas": 1,
        "maxnreg": None,
        "ir_override": None,
    }


def recording(kernels, fla="0.5.2"):
    """`kernels` maps a name to (key, config) pairs."""
    entries = {name: [{"key": k, "config": c} for k, c in pairs] for name, pairs in kernels.items()}
    return {"fla": fla, "triton": "3.7.1", "kernels": entries}


def choices(kernels, repo="org/model", device="cuda:sm90", fla="0.5.2"):
    return {repo: {"revision": "abc123", "choices": {device: recording(kernels, fla)}}}


def expected_files(kernels):
    """From the `kernels` of a kernel_choices.json."""
    files = {}
    for name, entries in kernels.items():
        hashed = {}
        for entry in entries:
            text = json.dumps(entry["key"], sort_keys=True, separators=(",", ":"))
            hashed[hashlib.md5(text.encode()).hexdigest()] = {
                "autotune_key": entry["key"],
                "config": entry["config"],
            }
        data = {"kernel_name": name, "autotune_entries": hashed, "default_config": entries[0]["config"]}
        files[f"{name}.json"] = json.dumps(data, sort_keys=True).encode()
    return files


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*.json")}


def write_folder(folder, kernels, **recorded):
    folder.mkdir(parents=True)
    for name, content in expected_files(recording(kernels)["kernels"]).items():
        (folder / name).write_bytes(content)
    if recorded:
        (folder / ".recorded").write_text("# a comment\n" + json.dumps({"format": 1, **recorded}))
    return folder


def spec(kernels, fla="0.5.2", device="cuda:sm90", top=""):
    """A set with one model, whose `kernels` section starts on line 10 when `top` is empty."""
    head = f"""\
        kind: kernels
        name: set
        defaults: {{kwargs: {{}}, num_warps: 4, num_stages: 3, num_ctas: 1}}
        devices:
          {device}:
            fla: {fla}
            models:
              model:
                kernels:
        """
    return (
        textwrap.dedent(head) + textwrap.indent(textwrap.dedent(kernels).strip("\n"), " " * 10) + f"\n{top}"
    )
