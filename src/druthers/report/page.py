"""Filling the templates. Everything is escaped, except the charts' SVG, which already is."""

import base64
import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from druthers.api.boards import date_text
from druthers.core.progress import steps
from druthers.report import standings, study, summary
from druthers.report.brief import Brief
from druthers.report.findings import Findings
from druthers.report.fitting import fitting
from druthers.report.text import about, isolated, observed, percent, visible
from druthers.storage.atomic import replacing
from druthers.storage.record import Record

_LISTED = 10_000  # rows of a folded table
_IN_A_NOTEBOOK, _LEVELS_IN_A_NOTEBOOK = 10, 40  # the first is of items


def _shown(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return re.sub("(?<=“)[^“”]+(?=”)", lambda label: isolated(label[0]), visible(value))


def _few(labels: Sequence[str], most: int) -> Markup:
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    shown = (isolated(visible(label)) for label in labels[:most])
    return Markup(" · ").join(shown) + rest  # labels may hold commas


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("druthers.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
    )
    templates.filters |= {
        "few": _few,
        "unmarked": lambda heading: visible(heading[heading[0] in "<>" :]),
        "percent": percent,
        "about": about,
        "observed": observed,
        "date": date_text,
        "number": lambda value, digits=0: f"{value:z,.{digits}f}" if value == value else "",
    }
    templates.globals |= {"steps": steps, "fitting": fitting}
    templates.policies["json.dumps_kwargs"] = {"sort_keys": True, "separators": (",", ":")}
    return templates


def _scripts(*names: str) -> dict[str, Markup]:
    """Each script's text, by the hash that lets it, and nothing else, run in the page."""
    scripts = {}
    for name in names:
        text = (files("druthers.report") / "templates" / name).read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        scripts[f"sha256-{digest}"] = Markup(text)
    return scripts


def write_page(
    record: Record, path: Path, title: str | None, brief: Brief, said: Callable[[], list[str]]
) -> None:
    """`said` gives the warnings so far."""
    from druthers.report import charts, drawing  # a notebook's summary needs no matplotlib

    found: Findings
    if of_study := record.fit.posterior.part_worths is not None:
        found = study.StudyFindings(record, brief=brief)
        found.check_brief()
        words, scripts = study.context(found, said), ["address.js", "shares.js", "simulator.js"]
    else:
        found = boards = standings.BoardFindings(record, brief=brief)
        found.check_brief()
        lead, *lines = steps(summary.summary(found), "findings", summary.MOST_LINES)
        scripts = ["history.js"] * found.has("histories")
        scripts += ["search.js"] * (len(record.answers.items) > charts.RANKED)
        scripts = ["address.js"] * bool(scripts) + scripts
        words = {
            "extent": summary.extent(found),
            "cautions": summary.cautions(found),
            "summary": [lead, *standings.summary(boards), *lines],
            "notes": found.sendable([*summary.notes(found), *said()]),
        }
    with replacing(path) as stream:
        page = _templates().get_template("page.html")
        text = page.render(
            title=found.title if title is None else title,
            version=version("druthers"),
            found=found,
            of_study=of_study,
            **words,
            scripts=_scripts(*scripts),
            charted=charts.RANKED,
            listed=_LISTED,
            chart=lambda name: Markup(drawing.as_svg(charts.draw(found, name), name)),
        )
        stream.write(text.encode())


def notebook_summary(record: Record, description: str) -> str:
    template = _templates().get_template("notebook.html")
    of_study = record.fit.posterior.part_worths is not None
    found = study.StudyFindings(record) if of_study else Findings(record)
    return template.render(
        description=description.splitlines(),
        of_study=of_study,
        found=found,
        shown=_LEVELS_IN_A_NOTEBOOK if of_study else _IN_A_NOTEBOOK,
        notes=found.sendable([*summary.cautions_of_fit(found), *record.notes, *record.fit.notes]),
    )
