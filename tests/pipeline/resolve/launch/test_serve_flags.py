import pytest

from launchspec.base.late_text import Late, Variable
from launchspec.base.problems import Position, SourceFile
from launchspec.base.value_text import to_parts, to_words
from launchspec.catalog.store import load_catalog
from launchspec.pipeline.resolve.launch.model import Value, Vllm
from launchspec.pipeline.resolve.launch.serve_flags import ServeFlags, UnknownValueError, by_full_name
from launchspec.pipeline.resolve.sections.vllm import style_of

AT = Position(SourceFile("a.yaml", ""))
LATE = Late((Variable("N"),))
TP, PP, DP = (f"{kind}-parallel-size" for kind in ("tensor", "pipeline", "data"))


def flags(serve, vllm=None):
    def value(key, data):
        words = to_words(key, data, lambda name: style_of(None, name))
        return Value(data, to_parts(data), words, AT)

    return ServeFlags.of({key: value(key, data) for key, data in serve.items()}, vllm)


def test_flags_go_by_their_full_names():
    serve = {"tensor-parallel-s": 2, "disable-prefix-caching": True, "of-a-fork": 1}
    assert list(flags(serve)) == [TP, "enable-prefix-caching", "of-a-fork"]
    assert list(by_full_name(serve)) == [TP, "disable-prefix-caching", "of-a-fork"]
    assert "disable-prefix-caching" in flags(serve, Vllm("0.25.0", load_catalog("0.25.0"), (), (), AT))


@pytest.mark.parametrize(
    ("serve", "is_on"),
    [
        ({}, False),
        ({"enable-prefix-caching": True}, True),
        ({"enable-prefix-cachi": True}, True),
        ({"enable-prefix-caching": False}, False),
        ({"enable-prefix-cachi": False}, False),
        ({"disable-prefix-caching": True}, False),
        ({"enable-prefix-caching": True, "disable-prefix-caching": True}, False),
        ({"disable-prefix-caching": True, "enable-prefix-caching": True}, True),
        # The parser turns the flag on, and takes the value for another argument.
        ({"enable-prefix-caching": "0"}, True),
    ],
)
def test_a_flag_is_on_when_the_parser_would_turn_it_on(serve, is_on):
    assert flags(serve).is_on("enable-prefix-caching") is is_on


@pytest.mark.parametrize(
    ("serve", "headless"),
    [
        ({}, False),
        ({"headless": True}, True),
        ({"headless": False}, False),
        ({"api-server-count": 0}, True),
        ({"api-server-count": 2}, False),
        ({"api-server-count": LATE}, False),
    ],
)
def test_a_node_without_an_api_server_is_headless(serve, headless):
    assert flags(serve).headless is headless


def test_text_and_numbers():
    read = flags({"port": "80", "max-model-len": "8K", "tokenizer": "None", "block-size": 0})
    assert [read.text(name, "default") for name in ("port", "tokenizer", "host")] == ["80", *["default"] * 2]
    assert [read.number(name, 7) for name in ("port", "block-size", "max-model-len", TP)] == [80, 0, None, 7]
    assert (read.size("max-model-len"), read.size(TP, 1)) == (8192, 1)
    with pytest.raises(UnknownValueError, match="block-size is not a positive number"):
        read.size("block-size")


def test_a_value_that_is_known_only_at_start():
    read = flags({TP: LATE})
    assert (read.written(TP), read.number(TP, 1)) == ("${N}", None)
    for attempt in lambda: read.text(TP), read.gpus, read.total_gpus:
        with pytest.raises(UnknownValueError) as raised:
            attempt()
        assert raised.value.name == TP


@pytest.mark.parametrize(
    ("serve", "here", "total"),
    [
        ({}, 1, 1),
        ({TP: 2, PP: 2, DP: 2}, 8, 8),
        ({TP: 8, PP: 2, "nnodes": 2}, 8, 16),
        ({TP: 2, DP: 4, "data-parallel-size-local": 3}, 6, 8),
        ({TP: 2, DP: 4, "data-parallel-size-local": 0}, 0, 8),
        ({TP: 2, DP: 4, "data-parallel-rank": 1}, 2, 8),
    ],
)
def test_gpus_of_this_node_and_of_all(serve, here, total):
    assert (flags(serve).gpus(), flags(serve).total_gpus()) == (here, total)
