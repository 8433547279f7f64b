"""How wrong is my TD estimate, and when can I trust its error bars?

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import sys

import lazy_loader

from rlclt.hooks.benchmarks import register_benchmarks

_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Registering imports Gymnasium, which `--help` must not wait for. So it is done at once only if
# Gymnasium is there already, and otherwise with the first name that is used.
if "gymnasium" in sys.modules:
    register_benchmarks()


def __getattr__(name: str) -> object:
    found = _import_name(name)
    register_benchmarks()
    return found
