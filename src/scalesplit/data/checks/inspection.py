"""What was understood of a dataset, and what is wrong with it, as a report."""

import math
from typing import Any

import numpy as np

from scalesplit.data.cases import Cases
from scalesplit.data.checks.examination import examine, twin_cases
from scalesplit.data.checks.frames import Diagnostic
from scalesplit.data.constraints.finding import list_constraints
from scalesplit.data.dataset import Dataset
from scalesplit.data.inference.geometry import is_uneven
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES


def inspect(data: Dataset, max_cells: int) -> dict[str, Any]:
    """A report that JSON can hold. It reads every frame once."""
    if isinstance(data, Cases):
        report = _inspect_cases(data, max_cells)
    else:
        report = _inspect_plain(data, max_cells)
    # Frames that cannot be trained on say nothing about constraints.
    sound = report["pairs"] and not report["problems"]
    return report | {"constraints": list_constraints(data, report["ranges"]) if sound else []}


def _inspect_cases(data: Cases, max_cells: int) -> dict[str, Any]:
    reports = [_inspect_plain(part, max_cells) for part in data.parts]
    merged = {
        key: [
            entry | {"message": f"Case '{table.name}': {entry['message']}"}
            for table, report in zip(data.tables, reports, strict=True)
            for entry in report[key]
        ]
        for key in ("problems", "warnings")
    }
    merged["problems"] += map(_entry, twin_cases(data))
    steps = [step for report in reports for step in report["step_range"] or ()]
    ranges = {
        name: [value for report in reports for value in report["ranges"][name] if value is not None]
        for name in data.channels
    }
    return (reports[0] | merged | _trajectories(data)) | {
        "name": data.name,
        "files": sum(report["files"] for report in reports),
        "pairs": sum(report["pairs"] for report in reports),
        "step_range": [min(steps), max(steps)] if steps else None,
        "ranges": {
            name: [min(values, default=None), max(values, default=None)]
            for name, values in ranges.items()
        },
        "notes": list(dict.fromkeys(note for report in reports for note in report["notes"])),
    }


def _trajectories(data: Dataset) -> dict[str, Any]:
    cases: dict[int, dict[str, Any]] = {}
    for trajectory in range(data.trajectory_count):
        if (case := data.case_of(trajectory)) not in cases:
            cases[case] = {
                "name": data.case_name(case),
                "parameters": data.parameters(trajectory),
                "shape": list(data.case_data(trajectory)[0].shape),
                "trajectories": [],
            }
        cases[case]["trajectories"].append(trajectory)
    return {
        "trajectories": data.trajectory_count,
        "frames": [data.frame_count(index) for index in range(data.trajectory_count)],
        "split": data.given_split and {key: list(part) for key, part in data.given_split.items()},
        "cases": list(cases.values()),
        "prediction": data.prediction,
    }


def _inspect_plain(data: Dataset, max_cells: int) -> dict[str, Any]:
    findings = []
    try:
        _ = data.grid
    except ScaleSplitError as error:
        findings.append(Diagnostic("ambiguous", str(error)))
    examination = examine(data, max_cells)
    findings += examination.findings
    trajectories = range(data.trajectory_count)
    intervals = [pair.interval for index in trajectories for pair in data.pairs(index)]
    if not intervals:
        message = f"No pair of frames at lag {data.lag}: enough to predict from, but not to train."
        findings.append(Diagnostic("too_few_frames", message, is_problem=False))
    coordinates = data.geometry.coordinates
    mask = data.statics.mask(0)
    example = data.store.variables[data.store.moving.sources[0][0]]
    extremes = zip(data.channels, examination.minimum, examination.maximum, strict=True)
    return {
        "name": data.name,
        "format": data.store.files[0].format,
        "files": len({file.path for file in data.store.files}),
        "stored_axes": example.axes.replace("_", ""),
        "staggered": data.store.staggered,
        "shape": list(data.shape),
        "spacing": [float(np.diff(values).mean()) for values in coordinates],
        "bounds": [[float(values[0]), float(values[-1])] for values in coordinates],
        "stretched": [is_uneven(values) for values in coordinates],
        "periodic": list(data.geometry.periodic),
        "fields": {field.name: field.rank for field in data.fields},
        "channels": list(data.channels),
        "ranges": {name: [_number(low), _number(high)] for name, low, high in extremes},
        "static_channels": list(data.static_channels),
        "solid_fraction": 0.0 if mask is None else mask.share,
        "forcing_channels": list(data.forcing_channels),
        **_trajectories(data),
        "times": data.times()[[0, -1]].tolist(),
        "lag": data.lag,
        "pairs": len(intervals),
        "step": float(np.median(intervals)) if intervals else None,
        "step_range": [min(intervals), max(intervals)] if intervals else None,
        "correlation": examination.correlation,
        "relative_divergence": examination.divergence,
        "notes": data.note.told,
        "problems": [_entry(finding) for finding in findings if finding.is_problem],
        "warnings": [_entry(finding) for finding in findings if not finding.is_problem],
    }


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _entry(finding: Diagnostic) -> dict[str, str]:
    return {"kind": finding.kind, "message": finding.message}


def as_text(report: dict[str, Any]) -> str:
    files, frames = report["files"], report["frames"]
    staggered = ", staggered (moved to cell centres)" * report["staggered"]
    rows = [
        ("data", report["name"]),
        ("format", f"{report['format']}, {_count(files, 'file')}, axes {report['stored_axes']}"),
        ("grid", " × ".join(map(str, report["shape"])) + staggered),
    ]
    for index, axis in enumerate(AXES):
        low, high = report["bounds"][index]
        spacing = "stretched, mean spacing" if report["stretched"][index] else "spacing"
        ends = {True: "periodic", False: "not periodic", None: "periodicity unknown"}
        text = f"{spacing} {report['spacing'][index]:.6g}, {ends[report['periodic'][index]]}"
        rows.append((f"  {axis}", f"{_span(low, high)}, {text}"))
    if (mark := report["prediction"]) is not None:
        rows.append(("prediction", "made by a model, and not by a simulation"))
        rows += [("  extrapolated", str(limit)) for limit in mark.get("extrapolated") or ()]
    rows.append(("trajectories", str(len(frames))))
    rows += _case_rows(report["cases"])
    if split := report["split"]:
        rows.append(("split", ", ".join(f"{len(part)} {key}" for key, part in split.items())))
    times = f"at time {_span(*report['times'])}"
    rows.append(("frames", f"{_span(min(frames), max(frames))}, {times}"))
    if report["pairs"]:
        pairs = f"{_count(report['pairs'], 'pair')} at lag {report['lag']}"
        rows.append(("step", f"{_span(*report['step_range'])} ({pairs})"))
    for key in "correlation", "relative_divergence":
        if report[key] is not None:
            rows.append((key.replace("_", " "), f"{report[key]:.2f}"))
    rows.append(("channels", str(len(report["channels"]))))
    rows += [(f"  {name}", _span(*extremes)) for name, extremes in report["ranges"].items()]
    if report["static_channels"]:
        share = f" ({report['solid_fraction']:.1%} solid)" if report["solid_fraction"] else ""
        rows.append(("static", ", ".join(report["static_channels"]) + share))
    if report["forcing_channels"]:
        rows.append(("forcing", ", ".join(report["forcing_channels"])))
    for index, entry in enumerate(report["constraints"]):
        level = f", to {entry['level']:.0e}" if entry["level"] else ""
        text = f"{entry['description']}{level}{'' if entry['held'] else '; not imposed'}"
        rows.append(("" if index else "constraints", text))
    width = max(len(label) for label, _ in rows)
    lines = [f"{label:<{width}}  {text}" for label, text in rows] + [""]
    lines += [f"Warning: {entry['message']}" for entry in report["warnings"]]
    lines += [f"Problem: {entry['message']}" for entry in report["problems"]] or [
        "No problems found."
    ]
    return "\n".join(lines)


def _case_rows(cases: list[dict[str, Any]]) -> list[tuple[str, str]]:
    named = [
        [f"{name} = {value:g}" for name, value in case["parameters"].items()] for case in cases
    ]
    if len(cases) == 1:
        return [("parameters", ", ".join(named[0]))] if named[0] else []
    rows = [("cases", str(len(cases)))]
    for case, parameters in zip(cases, named, strict=True):
        shape, first = " × ".join(map(str, case["shape"])), case["trajectories"][0]
        place = f"{'first ' * (len(case['trajectories']) > 1)}trajectory {first}"
        rows.append((f"  {case['name']}", ", ".join([shape, *parameters, place])))
    return rows


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _span(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "no finite values"
    # Enough digits to tell the ends apart, however far from zero they lie.
    offset = max(abs(low), abs(high)) / (high - low) if high > low else 1
    digits = max(6, 3 + round(math.log10(offset))) if offset < 1e11 else 6
    return " to ".join(dict.fromkeys(f"{value:.{digits}g}" for value in (low, high)))
