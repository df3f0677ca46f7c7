"""The survey's pages and its JSON interface."""

import asyncio
import logging
import secrets
import sqlite3
import time
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

import jinja2
import pandas as pd
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from pydantic import BaseModel, ConfigDict, Field

from druthers.core.errors import InputError
from druthers.data.spreadsheet import as_csv
from druthers.survey import fieldwork
from druthers.survey.batches import Batches
from druthers.survey.exporting import export
from druthers.survey.guard import Guard
from druthers.survey.hyphens import hyphens
from druthers.survey.picture_files import read_picture
from druthers.survey.replies import RefusalError
from druthers.survey.study import Study
from druthers.survey.survey import Survey

_STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
# Not from `mimetypes`, which reads the system's registry. That can say text/plain for a script,
# and a browser then refuses to run it.
_STATIC_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PICTURE_HEADERS = {
    # An SVG file that is opened by itself is a page, and must not run scripts.
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"
    ),
    "Cache-Control": "private, max-age=3600",
}
_SCRUB_PATIENCE = 2.0  # seconds that a deletion's reply waits for the database's readers
_log = logging.getLogger("druthers.survey")


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


_Place = Annotated[int, Field(ge=0)]
_Id = Annotated[int, Field(ge=0, lt=2**63)]
_Text = Annotated[str, Field(max_length=1000)]  # a bound also refuses what UTF-8 cannot hold


class _Link(_Body):
    id: _Text | None = None


class _Beginning(_Body):
    agree: bool


class _Background(_Body):
    name: _Text
    option: _Text | None = None
    options: list[_Text] | None = None
    number: _Text | Annotated[float, Field(allow_inf_nan=False)] | None = None


class _Answer(_Body):
    question: _Id
    outcome: Literal["a", "b", "tie"] | None = None
    best: _Place | None = None
    worst: _Place | None = None
    chosen: _Place | Literal["none"] | None = None
    order: list[_Place] | None = None
    anchor: Literal["all", "some", "none"] | None = None


class _Anchor(_Body):
    important: list[_Place]


class _Undoing(_Body):
    question: _Id | None = None
    name: _Text | None = None
    anchor: Literal[True] | None = None


class _Closing(_Body):
    closed: bool


class _Person(_Body):
    id: _Text


def make_app(survey: Survey, secret: str) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        # Paths hold tokens and queries hold IDs, which any provider in the process would be sent.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard)
    batches = Batches(lambda: survey.store.transaction(), lambda: survey.tidy())
    _add_interviews(app, survey, batches)
    app.include_router(_owner(survey, secret, batches), prefix="/api/owner")
    page = cache(lambda: _respondent_page(survey.study))

    @app.api_route("/static/{name}", methods=["GET", "HEAD"])
    async def static(name: str) -> Response:
        return _static(name)

    @app.get("/")
    async def respondent_page() -> Response:
        return HTMLResponse(page())

    @app.get("/owner")
    async def owner_page() -> Response:
        return _static("owner.html")

    @app.get("/owner/")
    async def owner_page_with_slash() -> Response:
        return RedirectResponse("../owner")  # relative, for a proxy; the browser keeps the fragment

    @app.get("/pictures/{item}")
    def picture(item: int) -> Response:
        if (path := survey.study.items.pictures.get(item)) is None:
            raise HTTPException(404, "There is no such picture.")
        try:
            content, media_type = read_picture(path)
        except InputError as error:
            if item not in survey.broken_pictures:  # pages keep asking for it
                _log.warning("%a", str(error))
            survey.broken_pictures[item] = str(error)
            raise HTTPException(404, "The picture cannot be read.") from None
        survey.broken_pictures.pop(item, None)
        return Response(content, 200, _PICTURE_HEADERS, media_type)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        # The usual reply repeats the input, which may be text that JSON cannot hold.
        first = error.errors()[0]
        return JSONResponse({"detail": f"{first['loc'][-1]!a}: {first['msg']}"}, 422)

    @app.exception_handler(RefusalError)
    async def refused(request: Request, error: RefusalError) -> Response:
        return JSONResponse(error.reply, error.code)

    @app.exception_handler(sqlite3.OperationalError)
    async def not_stored(request: Request, error: sqlite3.OperationalError) -> Response:
        return JSONResponse({"detail": f"The database failed ({error}). Try again."}, 503)

    return app


def _static(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404, "There is no such file.")
    return FileResponse(_STATIC[name], media_type=_STATIC_TYPES[_STATIC[name].suffix])


def _respondent_page(study: Study) -> str:
    """It holds the study's words, so that it can speak even when the server does not answer."""
    text = Path(__file__).with_name("respondent.html").read_text("utf-8")
    settings = {
        "words": study.all_words,
        "hyphens": hyphens(study.all_words, study.language),
        "id_parameters": list(filter(None, [study.id_parameter, *study.earlier_id_parameters])),
        "own_ranking": study.own_ranking,
        "shared_device": study.shared_device,
    }
    template = jinja2.Environment(autoescape=True).from_string(text)
    return template.render(study=study, settings=settings, words=settings["words"])


def _one_field(body: _Body, but: str = "") -> dict[str, Any]:
    if len(given := body.model_dump(exclude_none=True, exclude={but})) != 1:
        names = [name for name in type(body).model_fields if name != but]
        raise RefusalError(422, f"Send one of {', '.join(names)}.")
    return given


def _add_interviews(app: FastAPI, survey: Survey, batches: Batches) -> None:
    """These run on the event loop, which alone touches the survey's store."""

    def to_show(reply: dict[str, Any]) -> Response:
        breaks = None if reply.get("done") else hyphens(reply, survey.study.language)
        return JSONResponse(reply | {"hyphens": breaks} if breaks else reply)

    @app.get("/api/respondents/{token}/question")
    async def question(token: str) -> Response:
        return to_show(await batches.run(lambda hurry: survey.step(token, hurry)))

    @app.post("/api/respondents/{token}/answers")
    async def answer(token: str, body: _Answer) -> Response:
        reply = body.model_dump(exclude_none=True, exclude={"question"})
        await batches.run(lambda _: survey.answer(token, body.question, reply))
        return JSONResponse({"question": body.question, **reply})

    @app.post("/api/respondents")
    async def join(body: _Link | None = None) -> Response:
        reply = await batches.run(lambda _: survey.join(body.id if body else None))
        return JSONResponse(reply, 200 if "token" in reply else 403)

    @app.post("/api/respondents/{token}/begin")
    async def begin(token: str, body: _Beginning) -> Response:
        await batches.run(lambda _: survey.begin(token, body.agree))
        return JSONResponse(body.model_dump())

    @app.post("/api/respondents/{token}/background")
    async def background(token: str, body: _Background) -> Response:
        reply = _one_field(body, but="name")
        await batches.run(lambda _: survey.answer_background(token, body.name, reply))
        return JSONResponse({"name": body.name, **reply})

    @app.post("/api/respondents/{token}/anchor")
    async def anchor(token: str, body: _Anchor) -> Response:
        await batches.run(lambda _: survey.answer_anchor(token, body.important))
        return JSONResponse(body.model_dump())

    @app.post("/api/respondents/{token}/undo")
    async def undo(token: str, body: _Undoing) -> Response:
        which = _one_field(body)
        await batches.run(lambda _: survey.undo(token, which))
        return JSONResponse(which)

    @app.get("/api/respondents/{token}/ranking")
    async def ranking(token: str) -> Response:
        return to_show(await batches.run(lambda _: survey.own_ranking(token)))


def _owner(survey: Survey, secret: str, batches: Batches) -> APIRouter:
    async def check(authorization: Annotated[str, Header()] = "") -> None:
        if not secrets.compare_digest(authorization.encode(), f"Bearer {secret}".encode()):
            raise HTTPException(
                401, "The owner's secret is needed.", {"WWW-Authenticate": "Bearer"}
            )

    router = APIRouter(dependencies=[Depends(check)])

    def table(frame: pd.DataFrame) -> Response:
        return Response(as_csv(frame), media_type="text/csv")

    # Those that only read are not async, and so run on other threads.
    @router.get("/summary")
    def summary() -> Response:
        return JSONResponse(fieldwork.summary(survey))

    @router.get("/answers.csv")
    def answers() -> Response:
        return table(export(survey.path))

    @router.get("/interviews.csv")
    def interviews() -> Response:
        return table(export(survey.path, interviews=True))

    @router.get("/invitations.csv")
    def invitations(request: Request, page: str = "") -> Response:
        """Behind a proxy, only the owner's browser knows the address of the respondents' page."""
        frame, page = fieldwork.invitations(survey), page or str(request.base_url)
        links = [f"{page}?{survey.study.id_parameter}={quote(own, safe='')}" for own in frame["id"]]
        return table(frame.assign(link=links))

    @router.post("/closed")
    async def close(body: _Closing) -> Response:
        survey.store.set_closed(body.closed)
        return JSONResponse(body.model_dump())

    @router.post("/delete")
    async def delete(body: _Person) -> Response:
        if not await batches.run(lambda _: survey.erase(body.id)):
            raise RefusalError(404, _with_what_is_left("That person was deleted already.", survey))
        deadline = time.monotonic() + _SCRUB_PATIENCE
        while not survey.store.is_scrubbed and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return JSONResponse({"deleted": True, "detail": _with_what_is_left("Deleted.", survey)})

    return router


def _with_what_is_left(verdict: str, survey: Survey) -> str:
    sentences = [verdict]
    if not survey.store.is_scrubbed:
        sentences.append(
            "Their bytes leave the database's file as soon as no other program is reading it, "
            "and the disk has room to rewrite it."
        )
    if note := fieldwork.starting_model(survey, names_people=True):
        sentences.append(note)
    return " ".join(sentences)
