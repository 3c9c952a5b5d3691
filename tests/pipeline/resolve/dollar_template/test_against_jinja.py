"""Generated templates, by our evaluator and by Jinja. Wherever ours gives a result, Jinja gives the same.

Ours refuses more: loops, calls, arithmetic on text and whatever is past a limit. Beyond that it differs on
purpose in the ways that docs/reference/spec-language.md lists, and `Reference` is Jinja with just those
changes.
"""

import json
import re

import jinja2
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.pipeline.resolve.dollar_template.evaluator import Template
from launchspec.pipeline.resolve.dollar_template.filters_and_operators import FILTERS

AT = Position(SourceFile("a.yaml", ""))
# The phase that explains a failure traces every line, which takes minutes here.
PHASES = (Phase.generate, Phase.shrink)
SCOPE = {
    "n": 6,
    "half": 2.5,
    "s": " Ab-c ",
    "yes": True,
    "sizes": [3, 1, 2],
    "words": ["b", "a", "C"],
    "m": {"k": 5, "a": "é<"},
}


def spelled(value):
    """A value as text, the way a launch file has it: words for a list, and otherwise JSON."""
    if isinstance(value, list):
        return " ".join(map(spelled, value))
    return str(value) if isinstance(value, str) else compact(value)


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Reference(NodeTransformer):
    """Jinja, with the intended differences."""

    def __init__(self):
        self.jinja = jinja2.Environment(finalize=spelled, undefined=jinja2.StrictUndefined, optimized=False)
        self.jinja.filters |= {"spelled": spelled, "tojson": compact}

    def spell(self, node):
        return nodes.Filter(node, "spelled", [], [], None, None)

    def visit_Concat(self, node):
        return nodes.Concat([self.spell(self.visit(piece)) for piece in node.nodes])

    def visit_Filter(self, node):
        self.generic_visit(node)
        if node.name in ("lower", "replace", "string", "trim", "upper"):
            node.node, node.args = self.spell(node.node), list(map(self.spell, node.args))
        if node.name == "join":
            node.node = nodes.Filter(node.node, "map", [nodes.Const("spelled")], [], None, None)
            node.args = list(map(self.spell, node.args))
        if node.name in ("max", "min"):
            node.args = [nodes.Const(True)]  # case_sensitive
        return node

    def visit_CondExpr(self, node):
        self.generic_visit(node)
        node.expr2 = node.expr2 or nodes.Const("")
        return node

    def module(self, source):
        tree = self.visit(self.jinja.parse(source)).set_environment(self.jinja).set_lineno(1)
        return self.jinja.from_string(tree).make_module(SCOPE)


REFERENCE = Reference()

# By type, so that most expressions have a value: Number, Text, List, Boolean, and Any of them.
LEAVES = {
    "N": "n half 0 1 2 7 0.5 1e3 m.k m['k'] sizes[-1] sizes.0",
    "T": "s m.a words[0] '' 'a' 'B' '-' '12' '1.5'",
    "L": "sizes words []",
    "B": "yes true false",
}
LEAVES["A"] = " ".join([*LEAVES.values(), "none m"])
# In a form, a capital stands for an expression of that type, and «a,b» for a choice of words.
FORMS = {
    "N": [
        "N «+,-,*,/,//,%,**» N",
        "N «+,-,*,//» N «+,-,*,%» N",
        "«-,+»N",
        "N | «abs,int,float,round,round(1),round(-1)»",
        "N | round(«0,1,-1», '«ceil,floor,common»')",
        "«T,L» | length",
    ],
    "T": [
        "A ~ A",
        "T + T",
        "A | «lower,upper,trim,string,tojson»",
        "A | replace(T, A)",
        "«L,T» | join(«T,»)",
        "T[«0,-1,1:,:2,::-1»]",
    ],
    "L": ["[«N,T,B», «N,T»]", "L + L", "L[«1:,:2,::-1»]"],
    "B": [
        "A «==,!=» A",
        "T «<,<=,>,>=» T",
        "N «<,<=,>,>=,!=» N «<,<=,>,>=,==» N",
        "«T,N» «in,not in» «T,L,m»",
        "not A",
        "«n,gone,m.k,m.gone,s.gone,A» is «defined,undefined,not defined»",
    ],
}
FORMS["A"] = [*FORMS, "«L,T» | «first,last,min,max»", "«T,B» | «int,float»", "A if B"]
for kind, forms in FORMS.items():
    # A fallback is a plain value, since Jinja works out even one that it does not use.
    fallback = LEAVES[kind].split()[0]
    forms += [f"{kind} if A else {kind}", f"{kind} «and,or» {kind}"]
    forms += [f"«{kind},gone,m.gone» | default({fallback}{rest})" for rest in ("", ", true", ", false")]
TEMPLATES = [
    "a {{ A }}{{ A }}",
    "{% if A %}x{{ A }}{% elif B %} y {% else %}z{% endif %}.",
    " a «{{,{{-» A «}},-}}» b {# note #}\n«{%,{%-» if B «%},-%}»\n c {% endif %}",
]


def fill(forms, choose, depth=2):
    def expression(match):
        if depth == 0 or choose((True, False)):
            return choose(LEAVES[match[0]].split())
        return f"({fill(FORMS[match[0]], choose, depth - 1)})"

    form = re.sub("«(.*?)»", lambda match: choose(match[1].split(",")), choose(forms))
    return re.sub("[NTLBA]", expression, form)


@st.composite
def filled(draw, forms):
    return fill(forms, lambda options: options[draw(st.integers(0, len(options) - 1))])


def ours(source):
    """The result in a list, which is empty where the template is refused."""
    try:
        return [Template(source, AT).evaluate(SCOPE)]
    except SpecError:
        return []


def test_an_expression_has_jinjas_value_and_type():
    compared = []

    @settings(max_examples=600, phases=PHASES)
    @given(filled([form for forms in FORMS.values() for form in forms]))
    def compare(expression):
        for value in ours(f"{{{{ {expression} }}}}"):
            assert repr(value) == repr(REFERENCE.module(f"{{% set value = {expression} %}}").value)
            compared.append(expression)

    compare()
    assert len(compared) > 300


def test_the_forms_have_every_filter():
    assert set(FILTERS) - set(re.findall(r"\w+", str(FORMS))) == set()


def test_a_template_has_jinjas_text():
    compared = []

    @settings(max_examples=150, phases=PHASES)
    @given(filled(TEMPLATES))
    def compare(source):
        for text in ours(source):
            assert text == str(REFERENCE.module(source))
            compared.append(source)

    compare()
    assert len(compared) > 75


@pytest.mark.parametrize(
    ("source", "text", "jinjas"),
    [
        ("{{ yes }} {{ none }}", "true null", "True None"),
        ("{{ sizes }} {{ m }}", '3 1 2 {"k":5,"a":"é<"}', "[3, 1, 2] {'k': 5, 'a': 'é<'}"),
        ("{{ m | tojson }}", '{"k":5,"a":"é<"}', r'{"a": "\u00e9\u003c", "k": 5}'),
        ("{{ 'y' if (1, 2) == [1, 2] else 'n' }}", "y", "n"),
        ("{{ n }}\n", "6\n", "6"),
        ("{{ ['a', 'B'] | max }}", "a", "B"),
        ("{{ ('x' if false) | default('d') }}", "", "d"),
    ],
)
def test_the_intended_differences(source, text, jinjas):
    assert (ours(source), jinja2.Template(source).render(SCOPE)) == ([text], jinjas)


@pytest.mark.parametrize(
    "source", ["{{ n | default(1 // 0) }}", "{{ gone.k | default(6) }}", "{{ (gone + 1) | default(6) }}"]
)
def test_default_forgives_more_than_jinjas(source):
    assert ours(source) == [6]
    with pytest.raises((ZeroDivisionError, jinja2.UndefinedError)):
        jinja2.Template(source).render(SCOPE)
