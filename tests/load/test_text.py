import pytest

from launchspec.load._text import open_text, to_bytes, to_text

TEXT = "a: é\r\nb: 😀\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_text_is_read_and_written_back_as_it_was_saved(tmp_path, mark, codec):
    saved = (mark + TEXT).encode(codec)
    assert to_text(saved) == TEXT
    assert to_bytes(TEXT + "c", like=saved) == saved + "c".encode(codec)
    (tmp_path / "a").write_bytes(saved)
    with open_text(tmp_path / "a") as file:
        assert list(file) == ["a: é\n", "b: 😀\n"]


def test_a_stream_that_is_not_text_raises(tmp_path):
    (tmp_path / "a").write_bytes("café\n".encode("latin-1"))
    with open_text(tmp_path / "a") as file, pytest.raises(UnicodeError):
        list(file)
