"""Line up forecasts with the actuals: what their stamps and units mean, and when each was known."""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from trustmpc.arrays import Array, Vector
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.limits import check_size
from trustmpc.io.notes import outage_notes
from trustmpc.io.options import Length, as_ticks
from trustmpc.io.records import Records
from trustmpc.io.tables import Table
from trustmpc.timeline.alignment import by_lead, source_names
from trustmpc.timeline.labels import label_key, says, words
from trustmpc.timeline.resampling import Blend, Kind
from trustmpc.timeline.steps import (
    HOUR,
    JITTER,
    NO_TIME,
    Grid,
    Ticks,
    distinct,
    periods,
    usual_stride,
)
from trustmpc.timeline.tracks import Track
from trustmpc.wording import length_of, listing, option


class ForecastTable(NamedTuple):
    """A table with forecasts: its name among several, and each source's column for each actual."""

    name: str
    records: Records
    sources: dict[str, dict[str, str]]


@dataclass(frozen=True)
class Placer:
    """Places forecasts on the actuals' `grid`, whose stamps are `ending` or not."""

    table: Table
    """That of the actuals."""
    grid: Grid
    ending: bool
    horizon: int
    shift: Length
    jitter: int
    """The most that an actual's stamp was moved later."""
    notes: list[str] = field(default_factory=list)
    outages: list[str] = field(default_factory=list)

    def place(self, feeds: list[ForecastTable], slots: list[tuple[str, str]]) -> dict[str, Array]:
        """Return each source's forecast of the `slots`, each a label and an actual's column."""
        leads = (self.horizon,) * any(feed.records.issue for feed in feeds)
        shape = (self.grid.length, *leads, len(slots))
        count = sum(len(feed.sources) * len(feed.records.providers) for feed in feeds)
        fix = f"lower {option('horizon')} or use a part of the data"
        check_size(f"the forecast, of shape {shape},", int(np.prod(shape)) * count, "cells", fix)
        return {name: f for feed in feeds for name, f in self._feed(feed, slots, shape).items()}

    def _feed(
        self, feed: ForecastTable, slots: list[tuple[str, str]], shape: tuple[int, ...]
    ) -> dict[str, Array]:
        records, called, result, offered = feed.records, source_names(feed.sources), {}, False
        labels, groups = dict.fromkeys(label for label, _ in slots), records.channels
        if len(labels) == len(groups) == 1 and "" in (*labels, *groups):
            groups = dict(zip(labels, groups.values(), strict=True))
        spelt = {label_key(label): label for label in labels}
        groups = {
            label if label in labels else spelt.get(label_key(label), label): rows
            for label, rows in groups.items()
        }
        if labels.keys().isdisjoint(groups):
            raise DataError(
                f"the actuals' channels ({listing(filter(None, labels))}) are not the "
                f"forecasts' ({listing(filter(None, groups))}); label both files alike"
            )
        for provider, (source, columns) in product(records.providers, feed.sources.items()):
            prefix, name = "_".join(filter(None, (feed.name, provider))), source
            if prefix:
                name = prefix + (f"_{source}" if called[1:] else source.removeprefix(called[0]))
            values = result[name] = np.full(shape, np.nan)
            for j, (label, actual) in enumerate(slots):
                if label not in groups or not (column := columns.get(actual)):
                    continue
                rows = groups[label]
                rows = np.intersect1d(rows, records.providers[provider]) if provider else rows
                track = records.track(column, rows, records.time.ticks, by_issue=True)
                if track.rows.size:
                    found, offered = self._track(records, track, column, actual), True
                    plain = found.ndim < values.ndim - 1
                    values[..., j] = by_lead(found[:, None], shape[1])[..., 0] if plain else found
                if source in called:
                    self.outages.extend(outage_notes(records, f"{label} {column}".strip(), track))
        if offered and all(np.isnan(values).all() for values in result.values()):
            raise DataError(
                f"no forecast in {records.table.name} is for a step of the actuals and known "
                f"before it; check the dates, {option('shift')}, {option('timezone')} and "
                f"{option('issue_time')}"
            )
        return result

    def _track(self, records: Records, track: Track, column: str, actual: str) -> Array:
        """Return one channel of one source: (T,), or (T, horizon) if it has issue times."""
        grid, dated = self.grid, records.time.clock != "count"
        header = " ".join(records.keys.time)
        ending = records.time.ending or (self.ending and not says(header, names.START))
        moved = 0 if self.shift is None else as_ticks("shift", self.shift, grid.step, dated)
        if self.shift is not None:
            ending, way = self.ending, "later" if moved > 0 else "earlier"
            self.notes.append(
                f"Moved the forecast {length_of(abs(moved), grid.step, dated)} {way}."
            )
        elif ending != self.ending:
            self.notes.append(
                f"Only one file's stamps mark the ends of periods, so the periods were matched and "
                f"not the stamps; see {option('shift')}."
            )

        targets = distinct(track.ticks) if records.issue else track.ticks
        strides = np.diff(targets)
        stride = usual_stride(strides, grid.step)
        if len(targets) < 3 or (strides % stride).any():  # Rows with no value show the step too.
            stride = usual_stride(np.diff(distinct(records.time.ticks)), grid.step)
        own = lengths = periods(targets, stride, ending)
        if records.issue:  # Each issue has steps of its own, as when far leads are coarser.
            order, own = np.lexsort((track.ticks, track.issued)), np.empty_like(track.ticks)
            own[order] = periods(track.ticks[order], stride, ending)

        kind, values, hours = self._converted(records, track.values, own, column, actual)
        on_grid = not (moved or records.issue) and ending == self.ending
        if on_grid and np.array_equal(targets, grid.ticks):
            return values * hours
        blend = Blend(targets + moved, lengths, grid, (ending, self.ending), kind)
        if not records.issue:
            return blend(values[blend.targets]) * hours
        known_from = self._known_from(records, track)
        target_of = np.searchsorted(targets, track.ticks)
        return blend.as_known(target_of, known_from, values, self.horizon, hours)

    def _converted(
        self, records: Records, values: Vector, lengths: Ticks, column: str, actual: str
    ) -> tuple[Kind, Vector, Vector]:
        """Return what the values stand for, values to average, and what to multiply those by."""
        # One name may state both units.
        given = names.unit(records.table.described(column))
        wanted = names.unit(self.table.described(actual))
        scale, energy = given or wanted or (1.0, False)
        unit, summed = wanted or (scale, energy)
        if (scale, energy) != (unit, summed):
            self.notes.append(f"Converted {column!r} to the unit of {actual!r}.")
        values, hours, step = values * (scale / unit), np.ones(1), self.grid.step
        if records.time.clock == "count":
            return "level", values, hours
        bounded = says(" ".join(records.keys.time), names.START | names.END | names.MEAN)
        means = records.time.ending or bounded or says(column, names.MEAN) or summed
        kind: Kind = "mean" if energy or means or names.quantity(actual) == "price" else "level"
        ways = []
        if lengths.max() > (1 + JITTER) * step:
            ways += ["split" if energy else "held" if kind == "mean" else "interpolated"]
        if lengths.min() < (1 - JITTER) * step:
            ways += ["summed" if summed else "averaged"]
        if ways:
            self.notes.append(f"The forecast has another step, and was {' or '.join(ways)}.")
        if energy != summed or (energy and ways):
            values = values / (lengths / HOUR) if energy else values
            hours = np.diff(self.grid.edges(self.ending)) / HOUR if summed else hours
        return kind, values, hours

    def _known_from(self, records: Records, track: Track) -> Ticks:
        """The first step that may use each value."""
        column = records.keys.issue[0]
        if (undated := track.issued == NO_TIME).any():
            problem = "cannot be read as an issue time; give every forecast one"
            raise records.table.fault(track.rows[np.argmax(undated)], column, problem)
        if "cutoff" in "".join(words(column)):
            self.notes.append("Each forecast is used from the first step after its cutoff.")
            return np.searchsorted(self.grid.ticks, track.issued + self.jitter, "right")
        self.notes.append(
            "Each step uses the latest forecasts issued by its start; the actuals' stamps are "
            f"taken as the {'end' if self.ending else 'start'} of their step, which "
            f"{option('stamps')} can change."
        )
        return np.searchsorted(self.grid.edges(self.ending)[:-1], track.issued)
