"""A finished study: its maps, and what they say in tables and sentences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray

from scalesplit.report.content import Cell, Finding, Table
from scalesplit.wind.climate.units import direction_name
from scalesplit.wind.design.options import DesignOptions
from scalesplit.wind.design.places import bad_spots, place_table
from scalesplit.wind.design.probes import Place
from scalesplit.wind.design.results import average
from scalesplit.wind.design.site import NEAR, Site
from scalesplit.wind.design.winds import Winds

# A mean speed that differs by more than this share has changed.
NOTICEABLE = 0.2


@dataclass(frozen=True)
class WindAssessment:
    """`maps` is what wind.nc holds."""

    site: Site
    winds: Winds
    options: DesignOptions
    maps: xarray.Dataset
    probes: list[Place]
    # Where the speeds come from and how wrong that is, as sentences.
    accuracy: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    @property
    def has_classes(self) -> bool:
        return self.winds.year is not None

    @property
    def notes(self) -> list[str]:
        """What was read and assumed."""
        return [self.site.describe(), *self.site.notes, *self.winds.notes]

    @property
    def summary(self) -> list[str]:
        return [finding.text for finding in self.findings]

    @cached_property
    def spots(self) -> list[Place]:
        return bad_spots(self.site, self.maps, self.options.criteria) if self.has_classes else []

    @cached_property
    def tables(self) -> dict[str, Table]:
        tables = {"winds": self._wind_table()}
        if self.has_classes:
            tables |= {kind: self._class_table(kind) for kind in ("comfort", "safety")}
        if self.winds.seasons:
            tables["seasons"] = self._season_table()
        for name, places in ("spots", self.spots), ("probes", self.probes):
            if places:
                tables[name] = place_table(
                    name, places, self.maps, self.winds, self.options.criteria
                )
        return tables

    @cached_property
    def speed_change(self) -> np.ndarray:
        """Of the mean speed over all winds, as a share of the existing site's."""
        return average(self.maps, "mean_speed") / average(self.maps, "mean_speed_before") - 1

    @cached_property
    def findings(self) -> list[Finding]:
        findings = self._class_findings() if self.has_classes else [self._speed_finding()]
        if self.site.before is not None:
            findings.append(self._change_finding())
        return findings

    def _percent(self, cells: np.ndarray) -> str:
        """Of the ground near the buildings."""
        percent = 100 * cells[self.site.near].mean()
        return f"{percent:.1g}%" if percent < 1 else f"{percent:.0f}%"

    def _class_findings(self) -> list[Finding]:
        criterion, near = self.options.criteria, self.site.near
        comfort, safety = self.maps["comfort_class"].values, self.maps["safety_class"].values
        names, worst = criterion.comfort.names, int(comfort[near].max())
        usual = int(np.bincount(comfort[near].astype(int)).argmax())
        text = (
            f"Comfort ({criterion.title}, {self.winds.comfort_period}): "
            f"{self._percent(comfort == usual)} of the ground near the buildings is "
            f"'{names[usual]}'"
        )
        if worst != usual:
            text += f", and the windiest {self._percent(comfort == worst)} is '{names[worst]}'"
        findings = [Finding("Windiest class", names[worst], f"{text}.", worst == len(names) - 1)]
        risk = int(safety[near].max())
        verdict = criterion.safety.names[risk]
        text = f"{self._percent(safety > 0)} of that ground fails" if risk else "all of it meets"
        text = f"Safety ({self.winds.safety_period}): {text} the limit."
        if "safety_class_high" in self.maps:
            doubtful = (safety == 0) & (self.maps["safety_class_high"].values > 0)
            if doubtful[near].any():
                text += f" Within the model's error, another {self._percent(doubtful)} may fail."
                verdict = verdict if risk else f"probably {verdict}"
        findings.append(Finding("Safety", verdict, text, risk > 0))
        if "comfort_class_low" in self.maps:
            doubt = self.maps["comfort_class_doubt"].values
            share = self._percent(doubt > 0)
            text = (
                f"The comfort class is uncertain on {share} of that ground. "
                f"On {self._percent(doubt > 1)}, the chance of a windier class is over 1 in 4."
            )
            findings.append(Finding("Uncertain class", share, text))
        return findings

    def _speed_finding(self) -> Finding:
        speeds = self.maps["mean_speed"].values
        wind, row, column = np.unravel_index(np.nanargmax(speeds), speeds.shape)
        fastest, lattice = f"{speeds[wind, row, column]:.1f} m/s", self.site.lattice
        text = (
            f"The mean speed at {self.options.pedestrian_height:g} m reaches {fastest}, at "
            f"x = {lattice.x[column]:.8g}, y = {lattice.y[row]:.8g} in the wind from "
            f"{self.winds.directions[wind]:g}°. Comfort and safety classes need --weather."
        )
        return Finding("Highest mean speed", fastest, text)

    def _change_finding(self) -> Finding:
        if self.has_classes:
            change, least, how = self.maps["comfort_change"].values, 0.0, "a class or more"
        else:
            change, least, how = self.speed_change, NOTICEABLE, f"over {NOTICEABLE:.0%}"
        windier, calmer = self._percent(change > least), self._percent(change < -least)
        text = (
            f"Against the existing site, {windier} of the ground near the buildings is {how} "
            f"windier, and {calmer} calmer."
        )
        return Finding("Windier than before", windier, text)

    def _shares(self, classes: np.ndarray, count: int, ground: np.ndarray) -> list[float]:
        counts = np.bincount(classes[ground & np.isfinite(classes)].astype(int), minlength=count)
        return (100 * counts / max(counts.sum(), 1)).round(2).tolist()

    def _class_table(self, kind: str) -> Table:
        scale, site = getattr(self.options.criteria, kind), self.site
        classes, count = self.maps[f"{kind}_class"].values, len(scale.names)
        columns = {
            "class": scale.names,
            "rule": scale.rules,
            f"within {NEAR / site.scale:g} m of a building (%)": self._shares(
                classes, count, site.near
            ),
        }
        if site.before is not None:
            before = self.maps[f"{kind}_class_before"].values
            columns["the same ground before (%)"] = self._shares(before, count, site.near)
        columns["whole map (%)"] = self._shares(classes, count, site.open)
        return Table(kind, list(columns), list(zip(*columns.values(), strict=True)))

    def _season_table(self) -> Table:
        names, by_season = self.options.criteria.comfort.names, self.maps["comfort_class_by_season"]
        shares = [self._shares(classes, len(names), self.site.near) for classes in by_season.values]
        headings = [f"{period.season} (%)" for period in self.winds.seasons]
        return Table("seasons", ["class", *headings], list(zip(names, *shares, strict=True)))

    def _wind_table(self) -> Table:
        winds, near = self.winds, self.site.near
        speeds = self.maps["mean_speed"].values[:, near]
        columns: dict[str, list[Cell]] = {
            "wind from": list(map(direction_name, winds.directions)),
            "time (%)": (100 * winds.shares).tolist(),
            f"approach at {winds.reference_height:g} m (m/s)": winds.speeds.tolist(),
            "mean near the buildings (m/s)": speeds.mean(axis=1).tolist(),
            "highest mean (m/s)": speeds.max(axis=1).tolist(),
        }
        if not self.has_classes:
            del columns["time (%)"]
        return Table("winds", list(columns), list(zip(*columns.values(), strict=True)))
