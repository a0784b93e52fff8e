"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path

_MOST_LINKS = 40  # that Linux follows in one path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Put `content` at `path`. After a failure or a crash, the path holds what it held before."""
    target = Path(path)
    if (descriptor := _open_descriptor(target)) is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(content)
        return
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        target.write_bytes(content)
        return
    target = target.resolve()
    draft = target.with_name(f".shtarkov-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _open_descriptor(path: Path) -> int | None:
    """The file descriptor that a path such as /dev/stdout stands for.

    It may be a shell's redirection to a file, whose content and position belong to the shell.
    """
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
