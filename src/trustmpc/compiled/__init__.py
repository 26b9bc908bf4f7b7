"""Parts: Python objects whose methods are compiled, and may call one another at native speed."""

from trustmpc.compiled.bridge import flat
from trustmpc.compiled.naming import Saved
from trustmpc.compiled.part import Kept, Part, in_python, kernel

__all__ = ["Kept", "Part", "Saved", "flat", "in_python", "kernel"]
