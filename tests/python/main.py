"""What the Python SDK offers beyond the conformance suite."""

import library
import shapes

__all__ = ["library", "shapes"]
