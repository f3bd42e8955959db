"""Daytona: its control API under /api and every sandbox's toolbox under /toolbox, on one port."""

from .control import Daytona

__all__ = ["Daytona"]
