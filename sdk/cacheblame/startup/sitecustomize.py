"""`cacheblame run` puts this folder on PYTHONPATH, so every Python process of the program runs this file as it starts.

It loads the package around this folder and nothing else of cacheblame's installation, whose libraries may be for
another Python or clash with the program's. An older Python must be able to parse it; that one uses the proxy.
"""

import os
import sys


def _start():  # type: ignore[no-untyped-def]
    here = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]  # noqa: PTH100
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the program's own, which this one hides
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)
        if sys.hexversion >= 0x030A0000:
            _load_package(os.path.dirname(here))  # type: ignore[no-untyped-call]  # noqa: PTH120
            __import__("cacheblame.integrations.under_run", fromlist=["start"]).start()


def _load_package(folder):  # type: ignore[no-untyped-def]
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("cacheblame", folder + "/__init__.py")
    if spec and spec.loader and "cacheblame" not in sys.modules:
        sys.modules["cacheblame"] = package = module_from_spec(spec)
        spec.loader.exec_module(package)


_start()  # type: ignore[no-untyped-call]
