"""Values as strict JSON takes them."""

import math
from collections.abc import Mapping
from typing import Any


def to_json_values(value: Any) -> Any:
    """Strict JSON has no arrays of numpy's, no paths, no complex numbers and no infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_values(item) for item in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
