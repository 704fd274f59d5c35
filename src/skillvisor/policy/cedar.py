"""cedarpy, imported without its syntax tree classes: building those takes as long as all the rest of a `load`."""

import sys
from types import ModuleType

_TREES = "cedarpy.pst"


class _OnFirstUse(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        from importlib import import_module

        return getattr(import_module(_TREES), name)


_stand_in = sys.modules.setdefault(_TREES, _OnFirstUse(_TREES))
try:
    from cedarpy import AuthzResult, PolicySet, Schema, is_authorized, policies_to_json_str, validate_policies
finally:
    if isinstance(_stand_in, _OnFirstUse):
        del sys.modules[_TREES]

__all__ = ["AuthzResult", "PolicySet", "Schema", "is_authorized", "policies_to_json_str", "validate_policies"]
