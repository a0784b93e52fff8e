"""Files are written whole, and streams are never replaced."""

import subprocess
import sys

import pytest

from shtarkov._base.atomic import write_whole


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
@pytest.mark.parametrize(("mode", "kept"), [("ab", b"old\n"), ("wb", b"")])
def test_a_redirected_stream_keeps_its_content_and_order(name, mode, kept, tmp_path):
    log = tmp_path / "log.txt"
    log.write_bytes(b"old\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    script = f"""
from shtarkov._base.atomic import write_whole
print("before", flush=True)
write_whole({name!r}, b"table\\n")
print("after")
"""
    with log.open(mode) as stream:
        subprocess.run([sys.executable, "-c", script], stdout=stream, cwd=tmp_path, check=True)
    assert log.read_bytes() == kept + b"before\ntable\nafter\n"


def test_the_command_line_appends_to_a_log(tmp_path):
    (tmp_path / "data.csv").write_text("dose,cured\n1,0\n2,1\n3,0\n4,1\n")
    (tmp_path / "new.csv").write_text("dose\n1\n")
    log = tmp_path / "log.txt"
    log.write_text("an earlier run\n")
    flags = ["fit", "data.csv", "--target", "cured", "--predict", "new.csv"]
    with log.open("a") as stream:
        command = [sys.executable, "-m", "shtarkov", *flags, "--output", "/dev/stdout"]
        subprocess.run(command, stdout=stream, cwd=tmp_path, check=True)
    assert log.read_text().startswith("an earlier run\n") and log.read_text().count("\n") > 2


def test_a_link_to_a_file_stays_and_the_file_keeps_its_mode(tmp_path):
    target, link = tmp_path / "1", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o600)
    link.symlink_to("1")
    write_whole(link, b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == 0o600
