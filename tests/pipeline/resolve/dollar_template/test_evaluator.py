import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.pipeline.resolve.dollar_template.evaluator import Template

AT = Position(SourceFile("a.yaml", ""))
SCOPE = {"n": 6, "s": " Ab-c ", "items": [3, 1, 2], "m": {"k": 5}}


def combine(inner):
    pairs = st.tuples(inner, st.sampled_from(["+", "-", "*", "and", "or"]), inner).map(
        lambda p: f"({' '.join(p)})"
    )
    tests = st.tuples(inner, st.sampled_from(["<", "<=", "==", "!=", ">", ">="]), inner).map(" ".join)
    choices = st.tuples(inner, tests, inner).map(lambda p: "({} if {} else {})".format(*p))
    return (
        pairs
        | choices
        | inner.map("(-{})".format)
        | inner.map("({} // 4 % 5) | abs".format).map("({})".format)
    )


LEAVES = [
    "n",
    "2",
    "0",
    "m.k",
    "m['k']",
    "items[-1]",
    "(items | max)",
    "(s | trim | length)",
    "(gone | default(9))",
]


@settings(max_examples=200)
@given(st.recursive(st.sampled_from(LEAVES), combine, max_leaves=8))
def test_numbers_agree_with_jinja(expression):
    assert Template(f"{{{{ {expression} }}}}", AT).evaluate(SCOPE) == jinja2.Environment().compile_expression(
        expression
    )(SCOPE)


@pytest.mark.parametrize(
    "source",
    [
        "{{ s | trim | upper }}{{ s | lower | replace('-', '_') }}{{ s[1:3] }}",
        "{{ items | join(',') }} {{ items | first }} {{ items | last }} {{ items | min }}",
        "{% if n > 9 %}a{% elif n in [5, 6] %}b{% else %}c{% endif %}{{ 'x' if gone is defined }}",
        "{{ n ~ 'k' }} {{ 2 ** 30 }} {{ n / 4 }} {{ (n / 4) | round(0) | int }}",
        "{{ (n / 4) | round(0, 'ceil') }} {{ (n / 7) | round(2, 'floor') }}",
        "{{ '7' | int + 1 }} {{ '' | default('d', true) }}",
        "{# note #}{{ '{{' }} {% raw %}{{ n }}{% endraw %} {{ 'y' if 1 < n < 7 and not 'z' in s else 'n' }}",
    ],
)
def test_text_agrees_with_jinja(source):
    assert Template(source, AT).render(SCOPE) == jinja2.Template(source).render(SCOPE)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% for i in items %}{% endfor %}", "For is not allowed"),
        ("{% set x = 1 %}", "Assign is not allowed"),
        ("{% include 'env.j2' %}", "Include is not allowed"),
        ("{{ range(9) }}", "Call is not allowed"),
        ("{{ s.__class__ }}", "has no key"),
        ("{{ s | center(999999999) }}", 'no filter "center"'),
        ("{{ items | random }}", 'no filter "random"'),
        ("{{ s * 999999999 }}", "is not a number"),
        ("{{ '%999999999d' % 1 }}", "is not a number"),
        ("{{ 9 ** (9 ** 9) }}", "exponent"),
        ("{{ (2 ** 100) * (2 ** 100) }}", "128 bits"),
        ("{{ s" + " | replace('', 'xxxxxxxxxx')" * 20 + " }}", "more than 128 KiB"),
        ("{{ " + "(" * 3000 + "1" + ")" * 3000 + " }}", "nested too deeply"),
        ("{{ 1" + " + 1" * 3000 + " }}", "nested too deeply"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ (-1) ** 0.5 }}", "is not a number"),
        ("{{ s | int }}", "is not a whole number"),
        ("{{ '\\ud800' }}", "surrogates"),
        ("{{ n", "unexpected end"),
        ("{{ n | round(0, 'up') }}", 'round has no method "up"'),
        ("{{ n | round('ceil') }}", 'round takes a number of digits first, not "ceil"'),
        ("{{ n | round(0, 'ceil', 1) }}", "the filter round is given 3 arguments"),
        ("{{ s | replace('a') }}", "the filter replace is given 1 argument"),
        ("{{ s | int(0) }}", "the filter int is given 1 argument"),
    ],
)
def test_refusals(source, reason):
    with pytest.raises(SpecError) as caught:
        Template(source, AT).evaluate(SCOPE)
    assert reason in caught.value.problems[0].message
    assert caught.value.problems[0].positions == (AT,)


def test_a_template_sees_final_values_and_keeps_types(project):
    project.generate("""
        kind: base
        name: b
        vars:
          TEXT: {$template: "{{ name }}: {{ serve.max_model_len }} {{ env.E }} {{ vars.W }} {{ 'X' in env }}"}
          JSON: {n: {$template: "{{ serve['max-model-len'] // 2 }}"}, text: {$template: "{{ 1 }}0"}}
          W: [a]
        env: {E: {$template: "{{ vars.JSON.n }}"}}
        serve: {max-model-len: 2}
        ---
        {kind: launch, name: a, base: b, serve: {max-model-len: 64}, vars: {W+: b}}
    """)
    variables = project.run("show", "a", "--format", "json").json["vars"]
    assert variables == {"TEXT": "a: 64 32 a b false", "JSON": '{"n":32,"text":"10"}', "W": "a b"}


def chain(count, source):
    return (
        "\n".join(f'  V{n}: {{$template: "{source.format(f"vars.V{n + 1}")}"}}' for n in range(count))
        + f"\n  V{count}: xx"
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("  A: {$template: '{{ vars.B }}'}\n  B: {$template: '{{ vars.A }}'}", "form a cycle"),
        ("  A: {$template: '{{ vars.LABLE }}'}\n  LABEL: x", 'did you mean "LABEL"?'),
        ("  A: {$template: '{{ vars }}'}", "whole section"),
        ("  A: {$template: '{{ vars.B }}'}\n  B: {$expand: '${X}'}", "known only at start"),
        (chain(30, "{{{{ {0} ~ {0} }}}}"), "more than 128 KiB"),
        (chain(30, "{{{{ [{0}, {0}] }}}}"), "only plain values"),
        (chain(500, "{{{{ {0} }}}}"), "more than 40 deep"),
    ],
)
def test_faulty_references(project, variables, message):
    assert message in project.refuse(f"kind: launch\nname: a\nvars:\n{variables}")


def test_a_json_key_may_read_the_one_beside_it(project):
    project.generate("""
        kind: launch
        name: a
        serve:
          hf-overrides:
            a: 2
            b: {$template: "{{ serve.hf_overrides.a * 2 }}"}
            c: {$template: "{{ serve['hf-overrides.b'] | default(0) }}"}
            d: {$template: "{{ serve.hf_overrides.z | default('hf-overrides.a' in serve) }}"}
    """)
    shown = project.run("show", "a", "--format", "json").json
    assert shown["serve"] == {"hf-overrides": {"a": 2, "b": 4, "c": 4, "d": True}}


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("[BEFORE, BEFORE]", "holds more than 128 KiB"),
        ("{a: BEFORE, b: BEFORE}", "holds more than 128 KiB"),
        ("[" * 50 + "BEFORE" + "]" * 50, "nested more than 64 levels"),
    ],
)
def test_values_cannot_grow_through_lists_and_mappings(project, shape, message):
    steps = (
        f"  A{n + 1}: " + shape.replace("BEFORE", f"{{$template: '{{{{ vars.A{n} }}}}'}}") for n in range(35)
    )
    assert message in project.refuse(f"kind: launch\nname: a\nvars:\n  A0: {'x' * 999}\n" + "\n".join(steps))


def test_aliases_cannot_repeat_a_large_template_without_end(project):
    items = "&t {$template: '{{ vars.A }}'}" + ", *t" * 100
    spec = f"kind: launch\nname: a\nvars: {{A: {'x' * 100_000}, B: [{items}]}}"
    assert "read more than 4 MiB" in project.refuse(spec)


@pytest.mark.parametrize(
    ("source", "reason"),
    [("{{ '32k' | int }}", '"32k" is not a whole number'), ("{{ [] | first }}", "has no item to pick")],
)
def test_filters_say_what_is_wrong_with_their_input(source, reason):
    with pytest.raises(SpecError) as caught:
        Template(source, AT).evaluate({})
    assert reason in caught.value.problems[0].message
