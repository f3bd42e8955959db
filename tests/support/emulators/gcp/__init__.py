"""Google Cloud Agent Platform's shell sandboxes, and the token services in front of them."""

from .errors import EXECUTE_FAILURES, api_error, refuse_with
from .model import Limits, Timing
from .platform import AgentPlatform

__all__ = ["EXECUTE_FAILURES", "AgentPlatform", "Limits", "Timing", "api_error", "refuse_with"]
