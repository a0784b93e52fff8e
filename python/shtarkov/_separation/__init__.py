"""Whether a hyperplane splits the classes, with a certificate either way."""

from shtarkov._base.migrations import names_of_0_1

__getattr__ = names_of_0_1("_separation")
