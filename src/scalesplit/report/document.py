"""A finished report, and the files that can be made of it."""

import io
import json
import re
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from scalesplit.errors import ScaleSplitError
from scalesplit.files import refuse_existing, staged
from scalesplit.report.content import Curve, Finding, Section, Table, number
from scalesplit.report.export import as_csv, as_json
from scalesplit.report.sections.pictures import KINDS, SLICES
from scalesplit.report.viewer import data_address

# Of PNG files, and of the pictures within the page's drawings.
DPI = 150


@dataclass(frozen=True)
class Report:
    """`tables`, `curves` and `figures` gather those of all sections by name."""

    title: str
    sections: list[Section]
    viewer: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return "\n".join([self.title, *self.summary])

    @property
    def findings(self) -> list[Finding]:
        return self.sections[0].findings

    @property
    def summary(self) -> list[str]:
        return [finding.text for finding in self.findings]

    @property
    def tables(self) -> dict[str, Table]:
        return {name: table for part in self.sections for name, table in part.tables.items()}

    @property
    def curves(self) -> dict[str, Curve]:
        return {name: curve for part in self.sections for name, curve in part.curves.items()}

    @property
    def figures(self) -> dict[str, Figure]:
        return {name: figure for part in self.sections for name, figure in part.figures.items()}

    def to_json(self) -> str:
        content = {
            "title": self.title,
            "summary": list(map(asdict, self.findings)),
            "sections": list(map(as_json, self.sections)),
        }
        return json.dumps(content, allow_nan=False)

    def to_html(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("scalesplit.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {
            "number": number,
            "stem": _stem,
            "svg": lambda figure: data_address(_svg(figure), "image/svg+xml"),
            "csv": lambda content: data_address(as_csv(content), "text/csv"),
        }
        return templates.get_template("page.html").render(report=self, slices=SLICES, kinds=KINDS)

    def save(self, path: str | Path, *, overwrite: bool = False) -> Path:
        """Write the page."""
        path = Path(path).expanduser()
        check_page(path, overwrite=overwrite)
        write(path, self.to_html().encode(errors="replace"))
        return path

    def export(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write report.json, a CSV file for each table and curve, and a PNG for each figure."""
        folder = Path(folder).expanduser()
        check_folder(folder, overwrite=overwrite)
        write(folder / "report.json", self.to_json().encode())
        for name, table in self.tables.items():
            write(folder / "tables" / f"{_stem(name)}.csv", as_csv(table))
        for name, curve in self.curves.items():
            write(folder / "curves" / f"{_stem(name)}.csv", as_csv(curve))
        for name, figure in self.figures.items():
            write(folder / "figures" / f"{_stem(name)}.png", png(figure))
        return folder


def check_page(path: Path, *, overwrite: bool) -> None:
    """The suffix keeps a slip from replacing the data or the model with a page."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ScaleSplitError(f"A report is a page; name a .html file, not {path}.")
    refuse_existing(path, overwrite=overwrite)


def check_folder(folder: Path, *, overwrite: bool) -> None:
    """Stop before any work is done if an export would replace something unasked."""
    if folder.is_file():
        raise ScaleSplitError(f"{folder} is a file; give the name of a folder to export to.")
    for name in ("report.json", "tables", "curves", "figures"):
        if (folder / name).exists() and not overwrite:
            raise ScaleSplitError(f"{folder / name} exists; export elsewhere or pass --overwrite.")


def png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=DPI)
    return content.getvalue()


def _svg(figure: Figure) -> bytes:
    """The browser sets the text, so it also shows the letters that matplotlib's font lacks."""
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format="svg", dpi=DPI)
    return content.getvalue()


def write(path: Path, content: bytes) -> None:
    with staged(path) as partial:
        partial.write_bytes(content)


def _stem(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)
