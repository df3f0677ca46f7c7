"""A running survey, apart from HTTP: each interview's steps, from the link to the end.

One thread at a time calls these methods, all but `tidy` inside a transaction of the store.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from druthers.core.wording import quoted
from druthers.survey import ids
from druthers.survey.background import Background
from druthers.survey.changes import adopt
from druthers.survey.choosing import ItemChooser, ProfileChooser
from druthers.survey.faces import faces, items_to_anchor, picture_address
from druthers.survey.refitting import Plan
from druthers.survey.replies import RefusalError, answer_of
from druthers.survey.schema import explained
from druthers.survey.screening import BackgroundQuestion, Backgrounds
from druthers.survey.store import Invitations, Question, Respondent, Store
from druthers.survey.study import Shown, Status

Reply = dict[str, Any]


class Survey:
    def __init__(
        self,
        plan: Plan,
        random: np.random.Generator,
        invitations: Invitations = 0,
        reword: bool = False,
    ) -> None:
        self.path, self._random = plan.db, random
        self.start = plan.start
        #: Whom the starting model has, though they were deleted or have since declined.
        self.erased_in_model: list[str] = []
        #: By item: why its picture could not be sent, the last time that it was asked for.
        self.broken_pictures: dict[int, str] = {}
        self.store = Store(plan.db)
        try:
            with explained(plan.db), self.store.transaction():
                self.study = adopt(self.store, plan.db, plan.study, invitations, reword)
                # The owner may have lowered the number of questions.
                for person in self.store.unfinished_with(self.study.all_questions):
                    if not self._owes_anchor(person):
                        self._complete(person)
            self._chooser = self._new_chooser()
        except BaseException:
            self.store.close()
            raise
        self.background = Background(plan)
        #: Since this start: how many questions were chosen, and how many of them in a hurry.
        self.chosen = self.hurried = 0
        self.tidy()

    def _new_chooser(self) -> ItemChooser | ProfileChooser:
        kind = ProfileChooser if self.study.attributes else ItemChooser
        return kind(self.study, self.store.times_shown(but=self.study.holdouts), self._random)

    def close(self) -> None:
        self.background.stop()
        self.store.close()

    def join(self, panel_id: str | None) -> Reply:
        """The token of a new interview or of the one that this ID has; or that it is closed."""
        study, store = self.study, self.store
        panel_id = (panel_id or "").strip() if study.id_parameter else None
        if panel_id is not None and not self._admits(panel_id):
            raise RefusalError(403, "The link has no valid ID.", status="bad_link")
        if store.is_closed() and not (panel_id and store.has_interview(panel_id)):
            if self._closing_is_final:
                store.end(self._holder(store.add_respondent(panel_id)).id, "quota_full")
            else:
                store.count_turned_away()
            redirect = study.redirect("closed", panel_id)
            return {"detail": "The survey is closed.", "status": "closed", "redirect": redirect}
        token = store.add_respondent(panel_id)
        person = self._holder(token)
        if person.status == "unfinished" and self._is_full({}):
            store.end(person.id, "quota_full")
        return {"token": token}

    def _admits(self, panel_id: str) -> bool:
        study, store = self.study, self.store
        if not ids.is_id(panel_id):
            return False
        if study.by_invitation:
            return store.is_invited(panel_id) or store.has_interview(panel_id)
        names = (study.id_parameter, *study.earlier_id_parameters)
        return not any(ids.is_placeholder(panel_id, name) for name in names)

    @property
    def _closing_is_final(self) -> bool:
        """For whoever meets it. A panel that was told quota_full must not hear complete later."""
        return "quota_full" in self.study.redirects

    def _holder(self, token: str) -> Respondent:
        if (person := self.store.respondent(token)) is None:
            more = {"status": "deleted"} if self.store.has_token(token) else {}
            raise RefusalError(404, "There is no such respondent.", **more)
        if not self.study.consent and person.status != "declined":
            self.store.identify(person)
        return person

    def _is_full(self, background: Backgrounds) -> bool:
        """Whether any quota that these answers fall under has all its complete interviews."""
        quotas = [quota for quota in self.study.quotas if quota.covers(background)]
        complete = self.store.backgrounds("complete") if quotas else []
        return any(
            sum(count for own, count in complete if quota.covers(own)) >= quota.limit
            for quota in quotas
        )

    def _complete(self, person: Respondent) -> Status:
        """Quotas are counted here again, in the transaction that adds to them."""
        is_over = not person.is_reopened and self._is_full(person.background)
        status: Status = "quota_full" if is_over else "complete"
        self.store.end(person.id, status)
        return status

    def _has_ended(self, person: Respondent) -> bool:
        return person.status != "unfinished" and not (self.study.is_plain or person.is_reopened)

    def _require_open(self, person: Respondent) -> None:
        if self.store.is_closed() or self._has_ended(person):
            raise RefusalError(409, "This interview takes no more answers.")

    def _require_consent(self, person: Respondent) -> None:
        if self.study.consent and not person.has_begun:
            raise RefusalError(409, "Your consent is needed first.")

    def _must_begin(self, person: Respondent) -> bool:
        return bool(self.study.introduction or self.study.consent) and not person.has_begun

    def _open_background(self, person: Respondent) -> BackgroundQuestion | None:
        return next((q for q in self.study.background if q.name not in person.background), None)

    def begin(self, token: str, agrees: bool) -> None:
        person = self._holder(token)
        if (agrees and person.has_begun) or (not agrees and person.status == "declined"):
            return  # sent again
        self._require_open(person)
        consent = self.study.consent
        was_asked = not (consent and person.has_old_page) if agrees else consent
        if not (self._must_begin(person) and was_asked):
            raise RefusalError(409, "You were not asked that.")
        if agrees:
            self.store.begin(person.id, consents=bool(consent))
            self.store.identify(person)
        else:
            self.store.decline(person, token)

    def answer_background(self, token: str, name: str, reply: Mapping[str, Any]) -> None:
        person = self._holder(token)
        asked = next((each for each in self.study.background if each.name == name), None)
        given = asked.given(reply) if asked else None
        if asked and given is None:
            raise RefusalError(422, "That is not an answer to this question.")
        if name in person.background and person.background[name] == given:
            return  # sent again
        self._require_open(person)
        if given is None or self._must_begin(person) or asked != self._open_background(person):
            raise RefusalError(409, "That is not your open question.")
        self.store.set_background(person.id, background := {**person.background, name: given})
        if self.study.screens_out(background):
            self.store.end(person.id, "screened_out")
        elif self._is_full(background):
            self.store.end(person.id, "quota_full")

    def _history(self, person: Respondent) -> list[Question]:
        """Their questions. An open one is withdrawn if an item of it is no longer listed."""
        history = self.store.questions(person.id)
        if history and history[-1].answer is None and not self._chooser.can_show(history[-1].shown):
            self.store.withdraw(history.pop().id)
        return history

    def _progress(self, history: Sequence[Question]) -> tuple[int, int]:
        """How many questions someone has answered, and how many they will have at the end."""
        answered = len(history) - bool(history and history[-1].answer is None)
        left = self.study.all_questions - answered
        left = left if self.study.design else min(left, self._chooser.left(history))
        return answered, answered + max(left, 0)

    def answer(self, token: str, question: int, reply: Mapping[str, Any]) -> None:
        person, answer = self._holder(token), answer_of(self.study, reply)
        history = self._history(person)
        asked = next((past for past in reversed(history) if past.id == question), None)
        if asked is None:
            raise RefusalError(404, "You were asked no such question.")
        if asked.answer is not None:
            if asked.answer != answer:
                raise RefusalError(409, "That question already has another answer.")
            return
        self._require_open(person)
        self._require_consent(person)
        self.store.answer(question, answer)
        answered, total = self._progress([*history[:-1], asked._replace(answer=answer)])
        if answered == total and not self._owes_anchor(person):
            self._complete(person)

    def _owes_anchor(self, person: Respondent) -> bool:
        return self.study.anchor == "direct" and person.important is None

    def answer_anchor(self, token: str, ticked: Sequence[int]) -> None:
        person = self._holder(token)
        labels = items_to_anchor(self.study, person.id)
        if max(ticked, default=0) >= len(labels):
            raise RefusalError(422, f"Give places from 0 to {len(labels) - 1}.")
        important = {label: at in ticked for at, label in enumerate(labels)}
        if person.important == important:
            return  # sent again
        self._require_open(person)
        self._require_consent(person)
        answered, total = self._progress(self._history(person))
        if answered < total or not self._owes_anchor(person):
            raise RefusalError(409, "That is not your open question.")
        self.store.set_important(person.id, important)
        self._complete(person)

    def undo(self, token: str, which: Mapping[str, Any]) -> None:
        """Take back their last answer. It is named, so that a repeat takes back no other.

        A complete interview stays complete, and keeps its place in the quotas.
        """
        person, study, store = self._holder(token), self.study, self.store
        answered = [past for past in store.questions(person.id) if past.answer]
        given: list[Mapping[str, Any]] = [
            *({"name": each.name} for each in study.background if each.name in person.background),
            *({"question": past.id} for past in answered),
            *[{"anchor": True}] * (person.important is not None),
        ]
        if which not in given:
            return  # sent again
        # A screen-out gets no second try, and a panel that was told an ending must hear no other.
        is_final = self._has_ended(person) and (
            person.status != "complete" or "complete" in study.redirects
        )
        is_surplus = "question" in which and len(answered) > study.all_questions  # since lowered
        if which != given[-1] or is_final or is_surplus or person.is_reopened or store.is_closed():
            raise RefusalError(409, "That answer can no longer be taken back.")
        self._require_consent(person)
        store.reopen(person.id)
        if "question" in which:
            store.take_back(which["question"])
        elif "name" in which:
            kept = {name: own for name, own in person.background.items() if name != which["name"]}
            store.set_background(person.id, kept)

    def step(self, token: str, hurry: bool = False) -> Reply:
        """What they are to see now. In a `hurry`, a new question takes no account of them."""
        person, study = self._holder(token), self.study
        history, is_closed = self._history(person), self.store.is_closed()
        answered, total = self._progress(history)
        progress = {"done": False, "answered": answered, "total": total}
        has_more = answered < total or self._owes_anchor(person)
        if self._has_ended(person) or not has_more or is_closed:
            ending = {"done": True, "nothing_left": answered == total < study.all_questions}
            return progress | ending | self._ending(person, has_more)
        if self._must_begin(person):
            self.store.renew_page(person.id)
            texts = {"introduction": study.introduction, "consent": study.consent}
            return {"step": "introduction", **texts, **progress}
        if own := self._open_background(person):
            return {"step": "background", **own.fields(), **progress}
        if answered == total:
            prompt, shown = study.all_words["anchor_direct"], items_to_anchor(study, person.id)
            return {"step": "anchor", "prompt": prompt, **faces(study, shown), **progress}
        if len(history) == answered:
            history.append(self.store.ask(person.id, answered, self._next(person, history, hurry)))
        return {
            "step": study.kind,
            "id": history[-1].id,
            **faces(study, history[-1].shown),
            **({"anchor": True} if study.anchor == "dual" else {}),
            "prompt": study.prompt,
            **progress,
        }

    def _ending(self, person: Respondent, has_more: bool) -> Reply:
        status: str = person.status
        if person.is_reopened:
            status = self._complete(person)
        elif has_more and not self._has_ended(person):
            status = "closed"
            if self._closing_is_final:
                self.store.end(person.id, "quota_full")
        elif status == "unfinished":  # the owner has left fewer questions to ask
            status = self._complete(person)
        if self.study.is_plain and status == "complete":
            return {}
        return {"status": status, "redirect": self.study.redirect(status, person.panel_id)}

    def _next(self, person: Respondent, history: Sequence[Question], hurry: bool) -> Shown:
        if design := self.study.design:
            version = person.version
            version = (
                self.store.give_version(person.id, len(design)) if version is None else version
            )
            return design[version][len(history)]
        known = self.background.knowledge
        self.chosen, self.hurried = self.chosen + 1, self.hurried + hurry
        return self._chooser.choose(history, None if known is None or hurry else known.prior)

    def own_ranking(self, token: str) -> Reply:
        """As they first saw it, whatever has been learned from others since."""
        person, chooser, study = self._holder(token), self._chooser, self.study
        if not (study.own_ranking and isinstance(chooser, ItemChooser)):
            raise RefusalError(404, "This survey shows nobody their ranking.")
        history = self._history(person)
        answered, total = self._progress(history)
        has_more = answered < total or self._owes_anchor(person)
        if has_more and not (self._has_ended(person) and person.status == "complete"):
            # Seeing it could sway their answers.
            raise RefusalError(409, "Your ranking is shown after the last question.")
        important, known = person.important or {}, self.background.knowledge
        if (labels := self.store.own_ranking(person.id)) is None:
            labels = chooser.ranking(history, important, known.prior if known else None)
            self.store.keep_own_ranking(person.id, labels)
        seen = {label for past in history if past.answer for label in past.shown} | {*important}
        ranking = [
            {"item": label, "picture": picture_address(study, label), "seen": label in seen}
            for label in labels
            if label in study.places
        ]
        return {"ranking": ranking, "items": len(study.places), "hide_labels": study.hide_labels}

    def erase(self, pasted: str) -> bool:
        """Delete a person. False if that was done before."""
        store, readings = self.store, ids.readings(pasted)
        modelled = self.start.answers.users if self.start else ()
        found = [
            name
            for name in readings
            if store.knows(name) or (name in modelled and not store.was_erased(name))
        ]
        if len(found) > 1:
            raise RefusalError(
                409,
                f"That could be {quoted(found[0])} or {quoted(found[1])}. "
                "Give the person's user from the download of interviews.",
            )
        if found:
            store.erase(found[0])
        elif not any(map(store.was_erased, readings)):
            raise RefusalError(404, "Nobody here has that ID.")
        return bool(found)

    def tidy(self) -> bool:
        """Between transactions: remove what deleted rows left behind. Says if all of it is gone."""
        if not self.store.is_scrubbed:
            if (erased := self.store.erased()) != self.background.erased:
                self.background.forget(erased)
                self._chooser = self._new_chooser()
                if self.start:
                    self.erased_in_model = self.store.erased_among(self.start.answers.users)
            self.store.scrub()
        return self.store.is_scrubbed
