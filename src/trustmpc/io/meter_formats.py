"""Meter files that are no plain table. Each becomes one, whose names state flows and units."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta, timezone, tzinfo
from itertools import pairwise
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from trustmpc.errors import DataError
from trustmpc.io.limits import check_size
from trustmpc.timeline.zones import ZONES

_NEM_TIME = timezone(timedelta(hours=10))  # The market's clock, which never changes.
_NEM_FLOWS = {"E": "Import", "B": "Export"}
_ESPI_FLOWS = {"1": "Import", "4": "Net", "19": "Export", "20": None}  # 20 is in plus out.
_PERIOD = ("start", "duration")
_ESPI_WH, _ESPI_ELECTRICITY = "72", ("0", "1", "2")


def is_nem12(head: list[list[str]]) -> bool:
    """Whether the first rows are those of AEMO's NEM12. Some retailers leave out its header."""
    records = [row[0].strip() for row in head if any(row)]
    return ("200", "300") in pairwise(records) and max(map(len, head)) > 24


def read_nem12(name: str, rows: Iterable[list[str]]) -> pd.DataFrame:
    """Return a column for each channel, such as "Import E1 (kWh)"."""
    from aemo_mdff_reader import NEM12ParseError, parse

    line = 0

    def records() -> Iterator[list[str]]:
        """Read on past the end of one file into the next, and keep an empty value from being 0."""
        nonlocal line
        for row in rows:
            line, row = line + 1, [cell.strip() for cell in row] or [""]
            if row[0] == "300":
                flag = next((j for j, cell in enumerate(row) if cell[:1].isalpha()), len(row))
                # The dates after the quality flag are not needed, and spreadsheets spoil them.
                row = [cell.replace(",", ".") or "nan" for cell in row[: flag + 1]]
            if row[0] in ("200", "300"):
                yield row

    channels: dict[tuple[str, str, str], dict[Any, Any]] = defaultdict(dict)
    try:
        for count, r in enumerate(parse(records())):
            check_size(name, count, "readings")
            value = np.nan if r.quality_method == "N" else r.value
            # A day that comes again has been revised, so the later one counts.
            channel = channels[r.nmi, r.nmi_suffix.upper(), r.uom]
            channel[r.interval_start] = value, r.interval_length
    except DataError:
        raise
    except (NEM12ParseError, ValueError) as error:
        raise DataError(f"{name}, row {line}: {error}; correct that row or delete it") from None
    several, columns = len({nmi for nmi, _, _ in channels}) > 1, {}
    for (nmi, suffix, unit), found in channels.items():
        title = f"{nmi * several} {_NEM_FLOWS.get(suffix[:1], 'Other')} {suffix} ({unit.lower()})"
        columns[title.strip().replace("wh)", "Wh)")] = found
    longest = max(minutes for found in columns.values() for _, minutes in found.values())
    return _summed(columns, longest).tz_localize(_NEM_TIME)


def read_green_button(path: Path) -> pd.DataFrame:
    """Return a column for each flow of electric energy in a Green Button (ESPI) feed."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import ParseError, parse

    check_size(path.name, path.stat().st_size, "bytes of XML", "download a shorter period")
    columns: dict[str, dict[Any, Any]] = defaultdict(dict)
    try:
        feed = parse(path, forbid_dtd=True).getroot()
        for point, kind, entry in _blocks(feed):
            electric = (kind.findtext("{*}commodity") or "1").strip() in _ESPI_ELECTRICITY
            direction = (kind.findtext("{*}flowDirection") or "1").strip()
            flow = _ESPI_FLOWS.get(direction, f"Flow {direction}")
            if electric and flow and kind.findtext("{*}uom", "").strip() == _ESPI_WH:
                scale = 10.0 ** int(kind.findtext("{*}powerOfTenMultiplier") or 0)
                found = columns[f"{flow}{f' {point}' * (point > 1)} (Wh)"]
                for reading in entry.iterfind(".//{*}IntervalReading"):
                    start, seconds = (int(reading.findtext(f"*/{{*}}{t}")) for t in _PERIOD)
                    value = float(reading.findtext("{*}value") or "nan") * scale
                    # A feed may list each day's sum beside its intervals.
                    if seconds <= found.get(start, (0, np.inf))[1] * 60:
                        found[start] = value, seconds // 60
        lengths = [minutes for found in columns.values() for _, minutes in found.values()]
        if lengths:
            longest = max((m for m in lengths if m <= 60), default=0)
            frame = _summed(columns, longest, "s")
            return frame.tz_localize("UTC").tz_convert(_espi_zone(feed))
        problem = "it has no electric energy in Wh"
    except (ParseError, DefusedXmlException, ValueError, TypeError, OverflowError) as error:
        problem = str(error)[:100]
    raise DataError(
        f"{path.name} cannot be read as Green Button, the only XML that is read ({problem}); "
        "download the electric meter's intervals again, as Green Button or as CSV"
    )


def _blocks(feed: Any) -> Iterator[tuple[int, Any, Any]]:
    """Yield each entry of readings, after the number of its meter and its ReadingType.

    A block's address starts with that of its MeterReading, which links to the ReadingType. Without
    such links, the nearest ReadingType before it applies.
    """

    def links(entry: Any, *relations: str) -> list[str]:
        return [a.get("href", "") for a in entry.iterfind("{*}link") if a.get("rel") in relations]

    entries = feed.findall(".//{*}entry")
    kinds = {e: kind for e in entries if (kind := e.find("*/{*}ReadingType")) is not None}
    by_address = {href: kind for e, kind in kinds.items() for href in links(e, "self")}
    linked: dict[str, Any] = {}
    for entry in entries:
        if own := [by_address[href] for href in links(entry, "related") if href in by_address]:
            linked |= dict.fromkeys({*links(entry, "self", "related")} - {*by_address}, own[0])
    points: dict[str, int] = {}
    latest = next(iter(kinds.values()), None)
    for entry in entries:
        latest = kinds.get(entry, latest)
        if latest is not None and entry.find(".//{*}IntervalReading") is not None:
            own = links(entry, "up", "self") or [""]
            parents = [*own, *(href.partition("/IntervalBlock")[0] for href in own)]
            kind = next((linked[href] for href in parents if href in linked), latest)
            meter = own[0].partition("/MeterReading")[0] if "/MeterReading" in own[0] else ""
            electric = kind.findtext("{*}uom", "").strip() == _ESPI_WH
            yield points.setdefault(meter, len(points) + 1) if electric else 0, kind, entry


def _espi_zone(feed: Any) -> tzinfo:
    """The local clock, which a feed states by its offset in winter and that of summer time."""
    winter, summer = (int(feed.findtext(f".//{{*}}{name}Offset") or 0) for name in ("tz", "dst"))
    changing = [ZoneInfo(zone) for zone, (hours, *_) in ZONES.items() if 3600 * hours == winter]
    never = feed.findtext(".//{*}dstStartRule", "").upper() == "FFFFFFFF"
    return changing[0] if changing and summer and not never else timezone(timedelta(seconds=winter))


def _summed(columns: dict[str, dict[Any, Any]], minutes: int, unit: Any = None) -> pd.DataFrame:
    """Sum readings, each an energy and its minutes by its start, over steps of one length."""
    summed = {}
    for name, found in columns.items():
        frame = pd.DataFrame([*found.values()], pd.to_datetime([*found], unit=unit), dtype=float)
        if minutes and not frame.empty and (frame[1] != minutes).any():
            frame = frame[frame[1] <= minutes].dropna()
            frame = frame.groupby(pd.DatetimeIndex(frame.index).floor(f"{minutes}min")).sum()
            frame = frame[frame[1] == minutes]
        if not frame.empty:
            summed[name] = frame[0]
    return pd.DataFrame(summed).rename_axis("start")


def is_energy_download(head: list[list[str]]) -> bool:
    """Whether the first rows are those of Home Assistant's energy dashboard."""
    wanted = ["entity_id", "type", "unit"]
    return any([cell.strip().lower() for cell in row[:3]] == wanted and row[4:] for row in head)


def read_energy_download(name: str, rows: Iterable[list[str]]) -> pd.DataFrame:
    """Turn a row for each sensor into a column. Several of one type are its numbered registers."""
    times: list[str] = []
    sensors = defaultdict(list)
    for count, row in enumerate(rows):
        check_size(name, count * len(times), "cells")
        if not times and is_energy_download([row]):
            times = row[3:]
        elif times and any(row[3:]):
            entity, kind, unit = (cell.strip() for cell in row[:3])
            title = f"{kind} {entity}" if kind.startswith("device") else kind
            sensors[title].append((unit, row[3 : 3 + len(times)]))
    columns = {
        f"{title}{f' sensor {number}' * (len(found) > 1)} ({unit})": pd.Series(cells)
        for title, found in sensors.items()
        for number, (unit, cells) in enumerate(found, start=1)
    }
    return pd.DataFrame({"start": pd.Series(times), **columns})
