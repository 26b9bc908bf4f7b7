"""The summary of a sweep over many sites."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from trustmpc.report.drawing import PALETTE, Chart, Line, Panel, tint
from trustmpc.report.formats import UNKNOWN, compared, number, percent, ratio, title
from trustmpc.report.page import Card, Page, TextTable

# The page lists no more sites or failures than this. The results file has them all.
MOST_LISTED = 500
TINTS = (0.0, 0.4, 0.7)
_RESULTS_START = '"site","controller","horizon",'.encode("utf-8-sig")


class Fleet:
    """Sums up the rows of a sweep, with one scenario for each site.

    Sites differ in size, so each is judged by its own saving and all count alike.

    Parameters
    ----------
    runs
        The result of `sweep`. Its first controller, with its first settings, is the subject.
    settings
        The columns that tell one choice of a controller's settings from another.
    baseline
        The controller that savings are against.
    notes
        What was chosen for all sites.

    Attributes
    ----------
    runs
        The same rows with a `saving` column: the share of the baseline's cost at that site.
    """

    def __init__(
        self, runs: pd.DataFrame, settings: Sequence[str], baseline: str, notes: Sequence[str] = ()
    ) -> None:
        self.notes = notes
        self.baseline, self.sites = title(baseline), runs["scenario"].nunique()
        usual = runs[runs["controller"] == baseline].groupby("scenario")["cost"].first()
        usual = runs["scenario"].map(usual.where(usual > 0))
        self.runs = runs.copy()
        self.runs.insert(list(runs).index("ratio") + 1, "saving", 1 - runs["cost"] / usual)

        chosen = pd.Series("", runs.index)
        for name in settings:
            if runs[name].nunique() > 1:
                chosen += runs[name].map(lambda v, n=name: "" if pd.isna(v) else f", {n} {v:g}")
        label = runs["controller"].map(title) + chosen.map(lambda text: text and f" ({text[2:]})")
        self.subject = label.iloc[0]
        labelled = self.runs.assign(label=label)
        self._done = labelled[runs["error"].isna()]
        self._failed = labelled[runs["error"].notna()]
        self._rivals = self._done[self._done["controller"] != baseline].dropna(subset="saving")
        own = self._done[self._done["label"] == self.subject]
        self._own = own.sort_values("saving", kind="stable")

    @property
    def headline(self) -> str:
        """The answer in one sentence."""
        savings = self._own["saving"].dropna()
        if savings.empty:
            return f"{self.subject} could not be compared with {self.baseline} at any site."
        where = "the one site" if len(savings) == 1 else f"the median of {len(savings):,} sites"
        saving = f"At {where}, {self.subject} {self._against_baseline(savings.median())}."
        if broken := int((self._own["violations"] > 0).sum()):
            sites = f"{broken:,} of {len(self._own):,} sites"
            return f"{self.subject} broke the state limits at {sites}. {saving}"
        return saving

    @cached_property
    def failures(self) -> list[str]:
        """A sentence for each site and cause."""
        sentences = []
        for (site, error), rows in self._failed.groupby(["scenario", "error"], sort=False):
            whole_site = len(rows) * self.sites == len(self.runs)
            where = str(site) if whole_site else f"{site}, with {' and '.join(rows['label'])}"
            sentences.append(str(error) if str(error).startswith(where) else f"{where}: {error}")
        return sentences

    def controller_table(self) -> TextTable:
        """Return a row for each controller and choice of settings."""
        done = self._done
        least = done.groupby("scenario")["cost"].transform("min")
        groups = done.assign(cheapest=done["cost"] <= least).groupby("label", sort=False)
        columns = {
            "Controller": list(groups.size().index),
            "Median saving": list(map(percent, groups["saving"].median())),
            "Worst saving": list(map(percent, groups["saving"].min())),
            "Median cost / optimum": list(map(ratio, groups["ratio"].median())),
            "Cheapest at": [
                f"{wins:,} of {count:,}"
                for wins, count in zip(groups["cheapest"].sum(), groups.size(), strict=True)
            ],
        }
        if done["violations"].any():
            columns["Steps outside limits"] = [f"{v:,}" for v in groups["violations"].sum()]
        highlight = 0 if len(self._own) else None
        return TextTable.of(columns, "Every controller", highlight=highlight, whole=True)

    def site_table(self) -> TextTable:
        """Return the subject's result at each site, the worst first."""
        own, done = self._own.head(MOST_LISTED), self._done
        cheapest = done.sort_values("cost", kind="stable").groupby("scenario")["label"].first()
        columns = {
            "Site": list(own["scenario"]),
            "Steps": [f"{steps:,}" for steps in own["steps"]],
            "Saving": list(map(percent, own["saving"])),
            "Cost / optimum": list(map(ratio, own["ratio"])),
            "Mean trust": [number(trust, 2) for trust in own["mean_trust"]],
            "Cheapest": [cheapest.get(site, UNKNOWN) for site in own["scenario"]],
        }
        caption = f"The figures are for {self.subject}, with the worst site first."
        if len(own) < len(self._own):
            caption += f" Only {MOST_LISTED} are listed; the results file has them all."
        return TextTable.of(columns, "Every site", caption, detail=True)

    def cards(self) -> list[Card]:
        """Return what there is to say of the best and the worst site, and of failures."""
        found, own = [], self._own.dropna(subset="saving")
        for topic, place in (("Worst site", 0), ("Best site", -1)) if len(own) > 1 else ():
            site, saving = own.iloc[place][["scenario", "saving"]]
            text = f"At {site}, {self.subject} {self._against_baseline(saving)}."
            found.append(Card(topic, f"{percent(saving)} saved", text))
        if failed := self._failed["scenario"].nunique():
            text = "Runs that failed are in none of the figures. The results file has each cause."
            found.append(Card("Failures", f"{failed:,} of {self.sites:,} sites", text))
        return found

    def charts(self) -> list[Chart]:
        """Plot each controller's savings in rising order."""
        rivals = self._rivals
        if rivals["scenario"].nunique() < 2:
            return []
        lines, names = [], self.runs["controller"].unique()
        caption = "Each controller's sites, from its worst to its best. Losses are cut off at 100%."
        # Each controller has the colour that it has in a backtest, and paler for further settings.
        for name, colour in zip(names, PALETTE, strict=False):
            variants = rivals[rivals["controller"] == name].groupby("label", sort=False)["saving"]
            for (label, rows), white in zip(variants, TINTS, strict=False):
                # A runaway loss would flatten all the rest.
                savings = 100 * np.sort(rows.to_numpy()).clip(min=-1)
                x = np.linspace(0, 100, len(savings))
                lines.append(Line(str(label), savings, tint(colour, white), width=1.6, x=x))
        if len(lines) < rivals["label"].nunique():
            caption += f" Only each one's first {len(TINTS)} settings are drawn."
        panel = Panel(f"Saving against {self.baseline}, %", lines[::-1])
        return [Chart("Savings across the fleet", caption, [panel], "share of sites, %")]

    @property
    def page(self) -> Page:
        read = self._own.head(MOST_LISTED).dropna(subset="notes").set_index("scenario")["notes"]
        failures = self.failures[:MOST_LISTED]
        if unlisted := len(self.failures) - len(failures):
            failures.append(f"The results file lists {unlisted:,} more.")
        return Page(
            "Sweep",
            f"{len(self.runs):,} runs",
            self.headline,
            f"Each site is judged against {self.baseline} on its own data, and all sites count "
            "alike. A negative saving is a loss.",
            self.cards(),
            [self.controller_table(), self.site_table()],
            self.charts,
            self.notes,
            failures=failures,
            notes_by_site={str(site): notes.splitlines() for site, notes in read.items()},
        )

    def steps(self) -> pd.DataFrame:
        """Return the table of the results file, which has a row for each run."""
        return self.runs.rename(columns={"scenario": "site"})

    def _against_baseline(self, saving: float) -> str:
        return "diverged" if np.isinf(saving) else f"costs {compared(saving, self.baseline)}"


def is_results_file(path: Path) -> bool:
    """Tell whether a file holds the rows of a sweep over sites."""
    try:
        # Opening a pipe would wait, and take its data.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_RESULTS_START)) == _RESULTS_START
    except OSError:
        return False
