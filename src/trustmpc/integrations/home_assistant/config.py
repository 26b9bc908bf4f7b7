"""The service's config file: read it, or write a first one from the Energy dashboard."""

import json
import tomllib
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

from trustmpc.errors import DataError, TrustMPCError
from trustmpc.integrations.home_assistant.client import Client, RefusedError
from trustmpc.system.arguments import seconds
from trustmpc.tariffs import Tariff
from trustmpc.tariffs.terms import check_keys

KEYS = ("url", "token_file", "ca_file", "step", "tariff", "prices")
MAX_BYTES = 1_000_000
# The recorder's finest statistics are for five minutes, and a step must fit into its hours.
STEPS = (300, 600, 900, 1200, 1800, 3600)


@dataclass(frozen=True)
class Config:
    """A checked config file. Paths in it are relative to its folder.

    Attributes
    ----------
    prices
        The sensor for each price that the tariff names.
    tables
        The table of each piece of equipment, by its name.
    """

    path: Path
    url: str | None
    token_file: Path | None
    ca_file: Path | None
    step: pd.Timedelta
    tariff: Tariff
    prices: dict[str, str]
    tables: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, path: Path, kinds: list[str]) -> "Config":
        try:
            if path.stat().st_size > MAX_BYTES:
                raise DataError("it is over 1 MB, so it is no config")
            return cls._checked(path, tomllib.loads(path.read_text("utf-8-sig")), kinds)
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise DataError(f"{path} is not TOML in UTF-8: {error}; put text in quotes") from None
        except TrustMPCError as error:
            raise DataError(f"{path}: {error}") from None

    @classmethod
    def _checked(cls, path: Path, given: dict[str, Any], kinds: list[str]) -> "Config":
        if "token" in given:
            raise DataError("it must not hold the token; set HASS_TOKEN, or give token_file")
        check_keys(given, [*KEYS, *kinds])
        if (step := seconds(given.get("step", "15min"))) not in STEPS:
            raise DataError(f'step is {given["step"]!r}; give "5min", "15min", "30min" or "1h"')
        terms = given.get("tariff")
        if isinstance(terms, str):
            tariff = Tariff.read(path.parent / terms if (path.parent / terms).exists() else terms)
        elif terms and isinstance(terms, dict):
            check_keys(terms, [*signature(Tariff).parameters])
            tariff = Tariff(**terms)
        else:
            raise DataError("give the tariff: a file's name, or a table with buy and sell")
        prices, tables = given.get("prices", {}), {k: given[k] for k in kinds if k in given}
        for name in tariff.names:
            if not isinstance(prices, dict) or not isinstance(prices.get(name), str):
                raise DataError(f'the tariff uses {name}; add {name} = "sensor.x" under [prices]')
        if not tables or not all(isinstance(table, dict) for table in tables.values()):
            raise DataError(f"it names nothing to control; add a table [{'] or ['.join(kinds)}]")
        token, ca = (path.parent / str(given[k]) if k in given else None for k in KEYS[1:3])
        prices = {name: prices[name] for name in tariff.names}
        return cls(
            path, given.get("url"), token, ca, pd.Timedelta(seconds=step), tariff, prices, tables
        )


def energy_sources(client: Client, *kinds: str) -> list[dict[str, Any]]:
    """Return the Energy dashboard's sources of some types, such as "grid"."""
    try:
        sources = client.ask("energy/get_prefs")["energy_sources"]
    except RefusedError:  # The dashboard has not been set up.
        return []
    return [source for source in sources if source["type"] in kinds]


def first_config(client: Client, url: str, tables: list[str]) -> str:
    """Return the text of a config, with the dashboard's prices and some equipment's tables."""
    grid = next(iter(energy_sources(client, "grid")), {})
    terms, sensors = {}, {}
    for term, name, suffix in (("buy", "price", ""), ("sell", "export_price", "_export")):
        terms[term] = grid.get(f"number_energy_price{suffix}")
        if sensor := grid.get(f"entity_energy_price{suffix}"):
            terms[term], sensors[name] = name, sensor
    note = 'For a kWh, with grid fees and taxes, as in "(price + 0.14) * 1.21".'
    lines = [line("url", url), "", "[tariff]", line("buy", terms["buy"], note, 0.3)]
    lines.append(line("sell", terms["sell"] or 0, "What an exported kWh earns."))
    if sensors:
        lines += ["", "[prices]", *(line(name, sensor) for name, sensor in sensors.items())]
    return "\n\n".join(["\n".join(lines), *tables]) + "\n"


def line(key: str, value: Any, note: str = "", example: Any = None) -> str:
    """Return a line of TOML. If no value was found, it is a comment with an example."""
    text = f"# {key} = {json.dumps(example)}" if value is None else f"{key} = {json.dumps(value)}"
    return f"{text}  # {note}" if note else text
