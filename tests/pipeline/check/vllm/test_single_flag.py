"""The catalog's verdicts against the real parser's, on the arguments that launchspec would write."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vllm_parser
from launchspec.base.value_text import to_words
from launchspec.catalog.store import load_catalog
from launchspec.pipeline.check.vllm.single_flag import Validator

pytestmark = pytest.mark.torch

SCALARS = [
    0,
    1,
    3,
    -1,
    2.0,
    0.5,
    True,
    False,
    "2",
    "word",
    "",
    "None",
    "auto",
    "8k",
    "1.5K",
    "1_0",
    " 7",
    "yes",
]
SAMPLES = [*SCALARS, [1, 2], ["a"], {}, {"no_such_key": 1}, "{", "{}", "[1]", "null", '{"a": 1k}']


def spellings(values):
    words = [*values.choices[:3], *values.choices[-2:], *values.known[:1]]
    variants = [variant for word in words for variant in (word, word.swapcase(), word.replace("_", "-"))]
    return [*variants, *(int(word) for word in words if word.isdigit())]


def verdicts(catalog, key, data):
    """Whether launchspec refuses the setting, and the real parser's complaint."""

    def style_of(name):
        flag = catalog.flag(name)
        return "optional" if flag.nargs == "?" else flag.style

    refused = any(fault.kind != "warning" for fault in Validator(catalog).validate("serve", key, data))
    try:
        vllm_parser.parse(["model", *("".join(word) for word in to_words(key, data, style_of))])
    except vllm_parser.Refused as refusal:
        return refused, str(refusal)
    return refused, None


def parsed_as_config(catalog, name):
    """vLLM reads the others as plain JSON, and checks their keys only when the engine starts."""
    return verdicts(catalog, name, {"no_such_key": 1})[1] is not None


def flag_disagreements(catalog, name):
    flag = catalog.flag(name)
    if name in ("model", "config", "lora-modules"):  # files, and a format of its own
        return
    later = flag.values.closed and not parsed_as_config(catalog, name)
    for data in [*SAMPLES, *spellings(flag.values)]:
        refused, complaint = verdicts(catalog, name, data)
        if refused and not complaint and not later:
            yield "false alarm", name, data
        if complaint and not refused and not flag.values.closed:
            yield "missed", name, data, complaint


def key_disagreement(catalog, path, sample):
    name, *keys = path.split(".")
    data = sample
    for key in reversed(keys):
        data = {key: data}
    refused, complaint = verdicts(catalog, name, data)
    return refused and not complaint and parsed_as_config(catalog, name)


def variable_disagreements(catalog, name):
    values = catalog.variable(name)
    for text in map(str, [*SCALARS, *spellings(values)]):
        refused = any(fault.kind != "warning" for fault in Validator(catalog).validate("env", name, text))
        try:
            vllm_parser.read_variable(name, text)
        except vllm_parser.Refused as refusal:
            if not refused and "text" not in values.types:
                yield "missed", name, text, str(refusal)
        else:
            if refused:
                yield "false alarm", name, text


def installed():
    return load_catalog(vllm_parser.release())


@settings(max_examples=120)
@given(st.data())
def test_flags_are_refused_exactly_when_vllm_refuses_them(data):
    catalog = installed()
    assert not list(flag_disagreements(catalog, data.draw(st.sampled_from(sorted(catalog.flags)))))


@settings(max_examples=500)
@given(st.data())
def test_no_false_alarm_on_any_text(data):
    catalog = installed()
    typed = [name for name, facts in catalog.flags.items() if "text" not in facts.get("types", ["text"])]
    name = data.draw(st.sampled_from(typed))
    text = data.draw(
        st.from_regex(r"\s?[+-]?\d{1,3}[._e]?\d?[kKmMGb]?\s?", fullmatch=True) | st.text(max_size=4)
    )
    refused, complaint = verdicts(catalog, name, text)
    checked_later = catalog.flag(name).values.closed and not parsed_as_config(catalog, name)
    assert complaint or checked_later or not refused


@settings(max_examples=600)
@given(st.data())
def test_no_false_alarm_inside_json(data):
    catalog = installed()
    path = data.draw(st.sampled_from(sorted(catalog.keys)))
    sample = data.draw(st.sampled_from([*spellings(catalog.key(path)), *SAMPLES, None]))
    assert not key_disagreement(catalog, path, sample)


def test_variables_are_refused_exactly_when_vllm_refuses_them():
    catalog = installed()
    assert not [found for name in catalog.variables for found in variable_disagreements(catalog, name)]


def test_bare_sizes_in_json_text():
    text = '{"kv_connector": "80m", "kv_role": "kv_both", "kv_buffer_size": 80m}'
    assert verdicts(installed(), "kv-transfer-config", text) == (False, None)
    quoted = json.dumps({"kv_buffer_size": "80m"})
    assert all(verdicts(installed(), "kv-transfer-config", quoted))
