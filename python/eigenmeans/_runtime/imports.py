"""Access to optional libraries without importing them."""

import sys
from typing import Any


def get_imported_attribute(module_name: str, attribute: str) -> Any:
    """Return an attribute of a module that is already imported, or None.

    A module enters ``sys.modules`` before its body runs, so the attribute may be missing while another thread
    imports it. The caller cannot be using that attribute yet, so there is no need to wait for the import.
    """
    return getattr(sys.modules.get(module_name), attribute, None)
