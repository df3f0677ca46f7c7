"""Writing a report, as the page or the workbook that its name promises."""

import warnings
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from druthers.core.errors import DruthersWarning
from druthers.core.notices import warn
from druthers.data.formats import rereadable
from druthers.report import page, workbook
from druthers.report.brief import Brief
from druthers.storage.atomic import check_kept, check_replaceable
from druthers.storage.record import Record
from druthers.storage.suffixes import check_suffix

_TABLES = "user_features", "scenario", "base", "cost", "forbidden"


def write(record: Record, path: Path, title: str | None, brief: Brief, overwrite: bool) -> None:
    if not (is_workbook := path.suffix.lower() == ".xlsx"):
        remedy = "A browser can print the page to PDF, and .xlsx gives an Excel workbook."
        check_suffix(path, "an HTML page", ".html", ".htm", remedy=remedy)
    check_replaceable(path)
    if not overwrite:
        check_kept(path, "a report as druthers wrote it", _is_report)
    brief.check(record.fit.posterior.part_worths is not None, is_workbook)
    with ExitStack() as stack:
        tables: dict[str, Any] = {
            name: stack.enter_context(rereadable(getattr(brief, name)))
            for name in filter(brief.has, _TABLES)
        }
        brief = replace(brief, **tables)
        # The file repeats the warnings, whatever the caller's filters. Several tables read the same
        # files, and each would say what is amiss with them.
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", DruthersWarning)

        def said() -> list[str]:
            ours = (own for own in caught if issubclass(own.category, DruthersWarning))
            return list(dict.fromkeys(str(own.message) for own in ours))

        writer = workbook.write_workbook if is_workbook else page.write_page
        writer(record, path, title, brief, said)
    warn(*said())
    for other in (own for own in caught if not issubclass(own.category, DruthersWarning)):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)


def _is_report(path: Path) -> bool:
    """A workbook that someone has saved since may hold their work."""
    if not zipfile.is_zipfile(path):
        with path.open("rb") as stream:
            return any(line.startswith(b"<footer>Made by druthers ") for line in stream)
    with suppress(KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as book:
        properties = book.read("docProps/core.xml")
        return b">druthers</dc:creator>" in properties and b"lastModifiedBy" not in properties
    return False
