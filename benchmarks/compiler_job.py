"""One job in each tool's language: a base of 40 variables, 3 overlays, and a matrix of N launches."""

import json
import sys
from pathlib import Path

BASE = {f"SETTING_{n:02}": f"value-{n}" if n % 2 else str(n * 64) for n in range(40)}
OVERLAYS = {
    name: {
        f"SETTING_{index * 3:02}": f"{name}-override",
        f"{name.upper()}_ON": "1",
        f"{name.upper()}_MODE": name,
    }
    for index, name in enumerate(["net", "probe", "cache"])
}

# Writes a JSON mapping of file name to text as files, as `jsonnet --multi` does.
WRITE_FILES = """
def write(text):
    import json, os
    os.mkdir("out")
    for name, content in json.loads(text).items():
        with open(f"out/{name}", "w") as file:
            file.write(content)
"""


def axes(count):
    """Return two axes whose product is `count`, as close to equal as possible."""
    lengths = max(n for n in range(1, int(count**0.5) + 1) if count % n == 0)
    return [1024 * (n + 1) for n in range(lengths)], list(range(1, count // lengths + 1))


def expected(count):
    merged = BASE | {key: value for overlay in OVERLAYS.values() for key, value in overlay.items()}
    lengths, batches = axes(count)
    return {
        f"l{length}-b{batch}.env": merged
        | {"LABEL": f"l{length}-b{batch}", "MAX_LEN": str(length), "MAX_SEQS": str(batch)}
        for length in lengths
        for batch in batches
    }


def shared_specs():
    layers = [("base", "base", BASE), *(("overlay", name, values) for name, values in OVERLAYS.items())]
    return "".join(
        f"kind: {kind}\nname: {name}\nvars:\n{block(values)}---\n" for kind, name, values in layers
    )


def block(values):
    return "".join(f"  {key}: {value}\n" for key, value in values.items())


def launchspec(folder: Path, count):
    lengths, batches = axes(count)
    (folder / "specs").mkdir()
    (folder / "specs/job.yaml").write_text(
        shared_specs()
        + 'kind: launch\nname: "l{{ length }}-b{{ batch }}"\nbase: base\noverlays: [net, probe, cache]\n'
        + 'vars: {LABEL: {$template: "{{ name }}"}}\nmatrix:\n  length:\n'
        + "".join(f"    {n}: {{vars: {{MAX_LEN: {n}}}}}\n" for n in lengths)
        + "  batch:\n"
        + "".join(f"    {n}: {{vars: {{MAX_SEQS: {n}}}}}\n" for n in batches)
    )
    return [sys.executable, "-m", "launchspec", "generate", "--out", "out"]


def separate_specs(folder: Path, count):
    """Write the same launches in a file each, with the 40 variables of the base repeated in every one."""
    (folder / "specs").mkdir()
    (folder / "specs/shared.yaml").write_text(shared_specs())
    for file, values in expected(count).items():
        own = BASE | {key: values[key] for key in ("LABEL", "MAX_LEN", "MAX_SEQS")}
        name = file.removesuffix(".env")
        text = f"kind: launch\nname: {name}\nbase: base\noverlays: [net, probe, cache]\nvars:\n{block(own)}"
        (folder / f"specs/{name}.yaml").write_text(text)


def _jsonnet(folder: Path, count, module):
    lengths, batches = axes(count)
    (folder / "job.jsonnet").write_text(f"""
local shared = {" + ".join(map(json.dumps, [BASE, *OVERLAYS.values()]))};
local text(vars) = std.join('', [key + '=' + vars[key] + '\\n' for key in std.objectFields(vars)]);
local name(length, batch) = 'l' + length + '-b' + batch;
{{
  [name(length, batch) + '.env']:
    text(shared + {{LABEL: name(length, batch), MAX_LEN: length, MAX_SEQS: batch}})
  for length in {lengths} for batch in {batches}
}}""")
    return [
        sys.executable,
        "-c",
        f"{WRITE_FILES}\nimport {module}\nwrite({module}.evaluate_file('job.jsonnet'))",
    ]


def rjsonnet(folder: Path, count):
    return _jsonnet(folder, count, "rjsonnet")


def gojsonnet(folder: Path, count):
    return _jsonnet(folder, count, "_gojsonnet")


def _piped(command, extract="text"):
    """Split the one stream that Helm or CUE prints into files, in a second process."""
    code = f"{WRITE_FILES}\nimport sys\ntext = sys.stdin.read()\nwrite({extract})"
    return ["sh", "-c", f'{command} | "$0" -S -c "$1"', sys.executable, code]


def helm(folder: Path, count):
    lengths, batches = axes(count)
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: job\nversion: 1.0.0\n")
    values = {
        "base": BASE,
        "overlays": list(OVERLAYS.values()),
        "lengths": list(map(str, lengths)),
        "batches": list(map(str, batches)),
    }
    (folder / "values.yaml").write_text(json.dumps(values))
    (folder / "templates/files.yaml").write_text("""\
{{- $shared := deepCopy .Values.base }}
{{- range .Values.overlays }}{{ $_ := mergeOverwrite $shared . }}{{ end }}
{"data": {
{{- range $i, $length := .Values.lengths }}{{ range $j, $batch := $.Values.batches }}
{{- $name := printf "l%s-b%s" $length $batch }}
{{ if or $i $j }},{{ end }}"{{ $name }}.env": "
{{- range $key, $value := merge (dict "LABEL" $name "MAX_LEN" $length "MAX_SEQS" $batch) $shared }}
{{- $key }}={{ $value }}\\n{{ end }}"
{{- end }}{{ end }}
}}
""")
    return _piped("helm template .", """text[text.index('{"data":') + 8 : text.rindex("}")]""")


def cue(folder: Path, count):
    lengths, batches = axes(count)
    defaults = "".join(f'\t{key}: string | *"{value}"\n' for key, value in BASE.items())
    (folder / "job.cue").write_text(f"""
import "strings"

#Launch: {{
{defaults}\tLABEL: =~"^[a-z0-9-]+$"
\tMAX_LEN: int & >0
\tMAX_SEQS: int & >0
\t[=~"_(ON|MODE)$"]: string
}}
_shared: #Launch & {" & ".join(map(json.dumps, OVERLAYS.values()))}
for length in {lengths} for batch in {batches} {{
\tlet name = "l\\(length)-b\\(batch)"
\tlet vars = _shared & {{LABEL: name, MAX_LEN: length, MAX_SEQS: batch}}
\t"\\(name).env": strings.Join([for key, value in vars {{"\\(key)=\\(value)\\n"}}], "")
}}
""")
    return _piped("cue export job.cue")
