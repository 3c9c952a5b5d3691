import pytest

from launchspec.base.encoding import open_text, to_bytes, to_text

TEXT = "a: é\r\nb: 😀\n"


@pytest.mark.parametrize(
    ("mark", "codec"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_text_is_read_and_written_back_as_it_was_saved(tmp_path, mark, codec):
    saved = (mark + TEXT).encode(codec)
    assert to_text(saved) == TEXT
    assert to_bytes(TEXT + "c", like=saved) == saved + "c".encode(codec)
    (tmp_path / "a").write_bytes(saved)
    with open_text(tmp_path / "a") as file:
        assert list(file) == ["a: é\n", "b: 😀\n"]


def test_nul_bytes_are_not_taken_for_utf_16():
    assert to_text(b"a\0b\0") == "a\0b\0"


def test_a_stream_that_is_not_text_raises(tmp_path):
    (tmp_path / "a").write_bytes("café\n".encode("latin-1"))
    with open_text(tmp_path / "a") as file, pytest.raises(UnicodeError):
        list(file)
