import pytest

from threadhand_tools.atomic import replacing, write_atomically


def test_a_reader_keeps_the_old_file_and_the_new_one_is_private(tmp_path):
    file = tmp_path / "file"
    file.write_text("old")
    with file.open() as reader:
        write_atomically(file, "néw", durable=True)
        assert reader.read() == "old"
    assert (file.read_text(), file.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("néw", 0o600, [file])


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    file = tmp_path / "file"
    file.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(file, durable=False) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])
