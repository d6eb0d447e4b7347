from typing import Any

Metrics = dict[str, Any]
