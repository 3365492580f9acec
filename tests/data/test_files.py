"""Writing a file over an earlier one."""

import stat

from harness.data.files import write_atomically


def test_atomic_write_preserves_the_file_mode(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("old")
    path.chmod(0o600)
    write_atomically(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)
