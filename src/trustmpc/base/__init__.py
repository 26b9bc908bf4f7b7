"""What all kinds of controller share: their base class and their live messages."""

from trustmpc.base.controller import BaseController, overridable, starting_copy
from trustmpc.base.messages import Field, LiveAdapter, Role

__all__ = ["BaseController", "Field", "LiveAdapter", "Role", "overridable", "starting_copy"]
