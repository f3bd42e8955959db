"""E2B: its control API and every sandbox's envd, on one port."""

from .control import E2b

__all__ = ["E2b"]
