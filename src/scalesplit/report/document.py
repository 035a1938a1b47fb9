"""A finished report, and the files that can be made of it."""

import io
import json
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from scalesplit.data.writers.ownership import foreign_file
from scalesplit.errors import ScaleSplitError
from scalesplit.files import refuse_existing, staged, user_path
from scalesplit.report.content import Curve, Finding, Section, Table, number
from scalesplit.report.export import as_csv, as_json, stem
from scalesplit.report.folder import write_export
from scalesplit.report.sections.pictures import KINDS, SLICES
from scalesplit.report.viewer import data_address
from scalesplit.training.run_folder import is_our_report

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
            "stem": stem,
            "svg": lambda figure: data_address(_svg(figure), "image/svg+xml"),
            "csv": lambda content: data_address(as_csv(content), "text/csv"),
        }
        return templates.get_template("page.html").render(report=self, slices=SLICES, kinds=KINDS)

    def save(self, path: str | Path, *, overwrite: bool = False) -> Path:
        """Write the page."""
        path = user_path(path)
        check_page(path, overwrite=overwrite)
        write(path, self.to_html().encode(errors="replace"))
        return path

    def export(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write report.json, a CSV file for each table and curve, and a PNG for each figure."""
        files = {
            f"{kind}/{stem(name)}.csv": as_csv(content)
            for kind, group in (("tables", self.tables), ("curves", self.curves))
            for name, content in group.items()
        }
        files |= {f"figures/{stem(name)}.png": png(one) for name, one in self.figures.items()}
        folder = user_path(folder)
        write_export(folder, json.loads(self.to_json()), files, overwrite=overwrite)
        return folder


def check_page(path: Path, *, overwrite: bool) -> None:
    """The suffix keeps a slip from replacing the data or the model with a page."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ScaleSplitError(f"A report is a page; name a .html file, not {path}.")
    if path.is_file() and not is_our_report(path):
        raise foreign_file(path)
    refuse_existing(path, overwrite=overwrite)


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
