"""Names the two kinds of mapping whose values no type checker can know."""

from typing import Any

JsonObject = dict[str, Any]  # This is parsed from a file or a request, or is about to be written.
Keywords = dict[str, Any]  # These are passed on as `**keywords`.
