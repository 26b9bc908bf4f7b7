"""Save what steps and learns, and load it again in this version or any later one."""

from trustmpc.saving.archive import FORMAT
from trustmpc.saving.files import load, read, save
from trustmpc.saving.replacing import replace_file
from trustmpc.saving.saveable import Saveable

__all__ = ["FORMAT", "Saveable", "load", "read", "replace_file", "save"]
