"""Loads the build of the C++ core that suits this processor."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from shtarkov._cpu import supports

LEVELS = ("baseline", "avx2", "avx512")

# Work predicted to take less than this is not worth a new OpenMP pool: at 1e-3, `select` ran
# slower on two threads than on one.
BRIEF_SECONDS = 4e-3


def _choose_level() -> str:
    ceiling = os.environ.get("SHTARKOV_ISA", "").strip().lower() or LEVELS[-1]
    if ceiling not in LEVELS:
        raise ImportError(f"SHTARKOV_ISA must be one of {', '.join(LEVELS)}, not {ceiling!r}")
    return next(level for level in LEVELS[LEVELS.index(ceiling) :: -1] if supports(level))


_LEVEL = _choose_level()

if TYPE_CHECKING:
    from shtarkov import _core

    core = _core
else:
    core = import_module(f"shtarkov._core_{_LEVEL}")


def instruction_set() -> str:
    """Name the vector instructions in use.

    The widest set that the processor has is chosen at import. The environment variable
    ``SHTARKOV_ISA`` sets a lower ceiling.

    Returns
    -------
    str
        ``"avx512"``, ``"avx2"`` or ``"baseline"`` (SSE2 on x86, NEON on Arm).

    Examples
    --------
    >>> import shtarkov
    >>> shtarkov.instruction_set() in ("avx512", "avx2", "baseline")
    True
    """
    return _LEVEL


def threads_for(seconds: float, threads: int | None = None) -> int:
    """The ``threads`` argument for a call into the core that should take this long on one thread.

    Zero marks brief work, which the core runs on the calling thread. OpenMP's limit is read on
    each call, so that limits set by threadpoolctl and joblib hold.
    """
    if seconds < BRIEF_SECONDS:
        return 0
    return threads or core.available_threads()
