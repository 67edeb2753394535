"""Python imports this at start-up. It installs the hooks, then gives way to the sitecustomize that it hid."""

import os
import sys

_here = os.path.dirname(__file__)
try:
    # The hooks use syntax that older versions lack, and those may run a project's scripts.
    if sys.version_info >= (3, 7) and "CONSORT_TEST_RECORD" in os.environ:
        import _consort_hooks

        _consort_hooks.install()
finally:
    sys.path[:] = [entry for entry in sys.path if entry != _here]

_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _this
