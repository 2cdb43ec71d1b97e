import pytest

from opbench.errors import OpbenchError
from opbench.files import read_text, replacing, write_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_reads_alike_however_it_was_saved(tmp_path, encoding, newline):
    text = '{"name": "卷积",\n "op": "conv2d"}\n'
    (tmp_path / "a").write_bytes(text.replace("\n", newline).encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_a_legacy_encoding_is_named_rather_than_guessed(tmp_path):
    (tmp_path / "a").write_bytes("one\n卷积".encode("gbk"))
    with pytest.raises(OpbenchError, match="line 2: this is not UTF-8"):
        read_text(tmp_path / "a")


def test_an_endless_file_is_refused(tmp_path):
    (tmp_path / "a").symlink_to("/dev/zero")
    with pytest.raises(OpbenchError, match="limit of 16 MB"):
        read_text(tmp_path / "a")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(OpbenchError, match="No space left"), replacing(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]
