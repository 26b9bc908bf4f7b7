"""Settings that can be read, and not edited."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np


class Settings(Mapping[str, Any]):
    """The arguments that built something, which cannot be changed afterwards."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = {name: _detached(value) for name, value in settings.items()}

    def __getitem__(self, name: str) -> Any:
        return _detached(self._settings[name])

    def __setitem__(self, name: str, value: Any) -> NoReturn:
        raise TypeError(f"settings cannot be changed; use controller.replace({name}=...)")

    def __delitem__(self, name: str) -> NoReturn:
        self[name] = None

    def update(self, *pairs: Any, **changes: Any) -> NoReturn:
        self[next(iter(dict(*pairs, **changes)), "name")] = None

    def __contains__(self, name: object) -> bool:
        return name in self._settings

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(self._settings)


def _detached(setting: Any) -> Any:
    """Copy a setting that holds numbers, since its owner may change it later."""
    if isinstance(setting, np.ndarray):
        setting = np.array(setting)
        setting.flags.writeable = False
        return setting
    holds_numbers = isinstance(setting, list | tuple) or hasattr(setting, "__array__")
    return copy.deepcopy(setting) if holds_numbers else setting
