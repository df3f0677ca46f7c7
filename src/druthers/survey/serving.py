"""From a study file, a list of items or a model, to a running survey."""

import os
import re
import secrets
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from druthers.api.model import Model, load
from druthers.core.arguments import whole_number
from druthers.core.errors import DruthersError, InputError
from druthers.core.features import EQUALS
from druthers.core.notices import warn
from druthers.core.wording import counted, some
from druthers.data import Source
from druthers.survey.access import only_server
from druthers.survey.fieldwork import starting_model
from druthers.survey.items import PICTURE_TYPES, Items, read_items
from druthers.survey.picture_files import check_pictures
from druthers.survey.refitting import Plan
from druthers.survey.store import Invitations, remembered
from druthers.survey.study import MOST_QUESTIONS, Study
from druthers.survey.study_file import read_study
from druthers.survey.survey import Survey

SECRET_VARIABLE = "DRUTHERS_SECRET"


def serve(
    items: Source | Model | None = None,
    *,
    db: str | PathLike[str] = "survey.db",
    model: Model | str | PathLike[str] | None = None,
    prompt: str | None = None,
    questions: int | None = None,
    reword: bool = False,
    hide_labels: bool | None = None,
    item_categorical: Sequence[str] = (),
    host: str = "127.0.0.1",
    port: int = 8000,
) -> None:
    """Run an adaptive web survey until Ctrl-C. Prints its address and the owner's secret.

    Args:
        items: A study file, named *.toml. Or, to ask about pairs, a table with an `item` column,
            and perhaps a `picture` column and features. A `Model`, or a file named *.druthers,
            is taken as `model`. With neither, the survey is the one that `db` remembers.
        db: The SQLite file that keeps the study and its answers. If it exists, they carry on.
        model: A fitted model to start from. Without `items`, it is for the survey that `db`
            remembers; if there is none, its own items are asked about.
        prompt: The question's wording. At first it is "Which do you prefer?".
        questions: How many each respondent is asked. At first it is 20.
        reword: A new prompt asks the same as the one that `db` has answers to, so keep them
            together. Without it, such a prompt is refused.
        hide_labels: Show an item that has a picture by its picture alone.
        item_categorical: Columns of `items` whose numbers are codes, not amounts.
        host: The address to listen on. "0.0.0.0" lets other computers in.
        port: 0 takes any free one.
    """
    if not (all(map(find_spec, ("fastapi", "filelock", "pyphen", "uvicorn")))):
        raise DruthersError(
            "The survey needs the extra 'survey'. In druthers' folder, run: pip install '.[survey]'"
        )
    from druthers.survey.server import listen, running

    path = Path(db).expanduser().absolute()
    study, invitations, start = _starting_point(items, model, item_categorical, path)
    study = _with_options(study, prompt, questions, hide_labels)
    warn(*study.items.warnings)
    if study.hide_labels and not study.items.pictures:
        warn("No item has a picture, so the labels are shown. Add a picture column.")
    if start is not None and not study.items.labels.isin(start.items).any():
        warn("The model has none of these items, so it cannot guide the questions.")
    check_pictures(study.items.pictures.values())
    plan = Plan(path, study, None if start is None else start._record)
    chosen = os.environ.get(SECRET_VARIABLE)
    if chosen and not re.fullmatch(r"[\w-]{16,}", chosen, re.ASCII):
        raise InputError(f"{SECRET_VARIABLE} must be 16 or more letters, digits, - or _.")
    secret = chosen or secrets.token_urlsafe(24)

    with (
        suppress(KeyboardInterrupt),
        only_server(path),
        listen(host, port) as listener,
        closing(Survey(plan, np.random.default_rng(), invitations, reword)) as survey,
        threadpool_limits(1),  # BLAS's threads only slow down a person's small matrices
        ExitStack() as stack,
    ):
        was_closed = survey.store.is_closed()
        server = stack.enter_context(running(survey, secret, listener))
        survey.background.start()
        lines = [
            f"Survey:  {server.url}{study.id_parameter and f'?{study.id_parameter}=ID'}",
            f"Results: {server.url}owner{'' if chosen else f'#{secret}'}",
            f"Owner's secret: {f'as in {SECRET_VARIABLE}' if chosen else secret}",
            "Only this computer can open the survey; --host 0.0.0.0 lets others in."
            if server.is_private
            else "Other computers can open the survey, over HTTP that is not encrypted.",
            f"Asking about {_described(study)}.",
            f"Answers are kept in {db}. Ctrl-C stops the survey.",
        ]
        if study.by_invitation:
            lines.append("The invitations' links are on the page of results.")
        elif study.id_parameter:
            lines.append("Each person's link needs their own ID in place of the word ID.")
        if was_closed:
            lines.append("The survey is closed. The page of results can open it again.")
        if note := starting_model(survey):
            lines.append(note)
        print("\n".join(lines), flush=True)
        while not server.ended.wait(0.5):  # a wait without end would miss Ctrl-C on Windows
            pass
        raise DruthersError("The web server stopped. The error above says why.")


def _described(study: Study) -> str:
    """What was made of the study, so that a column or a row that was misread shows at once."""
    items = study.items
    names = items.features.names if items.features else ()
    columns = list(dict.fromkeys(name.partition(EQUALS)[0] for name in names))
    pictures = f", {len(items.pictures):,} with a picture" if items.pictures else ""
    features = f", with the features {some(columns)}" if columns else ""
    about = f"{len(items.labels):,} items{pictures}{features}"
    if study.is_plain:
        return about
    about = f"the attributes {some(list(study.attributes), 12)}" if study.attributes else about
    source = f"a design of {counted(len(study.design), 'version')}" if study.design else "adaptive"
    return (
        f"{about}: up to {counted(study.all_questions, 'question')} ({study.kind}, "
        f"{study.alternatives} at a time{' and none' * study.none}, {source}"
        f"{study.anchor and f', {study.anchor} anchor'}), "
        f"{counted(len(study.background), 'background question')}, "
        f"{counted(len(study.quotas), 'quota')}"
    )


def _with_options(
    study: Study, prompt: str | None, questions: int | None, hide_labels: bool | None
) -> Study:
    if questions is not None:
        if (questions := whole_number("questions", questions, 1)) > MOST_QUESTIONS:
            raise InputError(f"A respondent can be asked {MOST_QUESTIONS:,} questions at most.")
        if study.design and questions != study.questions:
            raise InputError(f"The design has {study.questions} questions. Leave out --questions.")
    if prompt is not None and not prompt.strip():
        raise InputError("The prompt is empty. Give a question, such as 'Which is tastier?'")
    return replace(
        study,
        prompt=prompt or study.prompt,
        questions=questions or study.questions,
        hide_labels=study.hide_labels if hide_labels is None else bool(hide_labels),
    )


def _is_named(source: object, suffix: str) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() == suffix


def _starting_point(
    items: Source | Model | None,
    model: Model | str | PathLike[str] | None,
    categorical: Sequence[str],
    db: Path,
) -> tuple[Study, Invitations, Model | None]:
    carries_on = items is None
    if isinstance(items, Model) or _is_named(items, ".druthers"):
        if model is not None:
            raise InputError("Two models were given. Give one, with or without a list of items.")
        items, model = None, cast(Model | str, items)
    if categorical and (items is None or _is_named(items, ".toml")):
        raise InputError("Categorical item columns were named, but no list of items.")
    start = load(model) if isinstance(model, str | PathLike) else model
    file = Path(model).expanduser().resolve() if isinstance(model, str | PathLike) else None
    invitations: Invitations = 0
    if _is_named(items, ".toml"):
        study, invitations = read_study(Path(cast(str, items)).expanduser())
    elif items is None and (start is None or (carries_on and _goes_with(start, remembered(db)))):
        study = _remembered(db)
    else:
        listed = read_items(items, categorical) if items is not None else None
        old, listed = remembered(db), listed or Items(cast(Model, start).items)
        study = Study(listed)
        if old is not None and old.is_plain:
            study = _with_options(study, old.prompt, old.questions, old.hide_labels)
    if start is not None:
        study = replace(study, model=file)
    elif study.model is not None and (study.model.exists() or not carries_on):
        start = load(study.model)
    if start is not None and (start.attributes or study.attributes):
        raise InputError(
            "A conjoint survey cannot start from a model. Give a study file with its attributes."
        )
    return study, invitations, start


def _goes_with(model: Model, study: Study | None) -> bool:
    """Whether a model that is given alone is for this study, and not for one of its own."""
    return bool(study and (not study.is_plain or study.items.labels.isin(model.items).any()))


def _remembered(db: Path) -> Study:
    if (study := remembered(db)) is None:
        raise InputError(
            f"Give a study file, a table with an item column, or a model: {db} remembers none."
        )
    for path in study.items.pictures.values():
        if not (path.suffix.lower() in PICTURE_TYPES and path.is_file()):
            raise InputError(f"The picture {path} is gone. Put it back, or give the items again.")
    return study
