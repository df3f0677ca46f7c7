"""Every word that the respondents' page shows or speaks, apart from the study's own."""

import re

PROMPTS = {
    "pairs": "Which do you prefer?",
    "best-worst": "Which of these is best, and which is worst?",
    "choice": "Which would you choose?",
    "ranking": "Put these in order, from best to worst.",
}
#: By the part of a survey that uses them. A name in braces is filled in by the page.
GROUPS = {
    "always": {
        "title": "Survey",
        "progress": "Question {number} of {total}",
        "thanks": "Thank you",
        "complete": "Your answers are saved. You can close this page.",
        "closed": "This survey is closed.",
        "deleted": "Your answers have been deleted.",
        "restart": "Start again",
        "offline": "The survey is not answering. Keep this page open: trying again…",
        "no_script": "This survey needs JavaScript.",
        "undo": "Undo last answer",
        "too_late": "That answer came too late, and was not saved.",
        "too_late_to_undo": "That answer can no longer be undone.",
    },
    "pictures": {"loading": "Waiting for the pictures…"},
    "form": {"next": "Next", "unanswered": "Please finish this question first."},
    "pairs": {
        "tie": "Can\u2019t decide",
        "keys": "Keys: ← left, → right, ↓ can\u2019t decide",
        "either": "{a}, or {b}?",
    },
    "best-worst": {
        "best": "Best",
        "worst": "Worst",
        "two_marks": "Please pick one as the best, and another as the worst.",
    },
    "ranking": {
        "how_to_rank": "Pick the best first, then the next. Pick one again to undo it.",
        "placed": "{item}: place {number}",
    },
    "dual": {
        "anchor_dual": "How many of these are important to you?",
        "all_important": "All of them",
        "some_important": "Some of them",
        "none_important": "None of them",
    },
    "direct": {"anchor_direct": "Which of these are important to you?"},
    "several": {"how_to_tick": "Pick all that apply."},
    "number": {
        "whole_number": "Give a whole number from {min} to {max}, in digits alone.",
        "decimal_number": "Give a number from {min} to {max}, with decimals as in {example}.",
    },
    "profiles": {"option": "Option {number}"},
    "none": {"none": "None of these"},
    "introduction": {"begin": "Begin"},
    "consent": {"agree": "I agree", "decline": "I do not agree"},
    "screening": {"screened_out": "We have no more questions for you."},
    "quotas": {"quota_full": "We already have all the answers that we need."},
    "panel": {"bad_link": "This link is not valid. Please use the whole link that you were sent."},
    "redirects": {"leave": "Continue"},
    "own_ranking": {
        "own_ranking": "Your ranking",
        "own_ranking_note": (
            "Best first. Where your answers leave the order open, other people\u2019s count too."
        ),
        "not_shown": "(not shown, so a guess)",
    },
    "shared_device": {"again": "Start as another person"},
}
WORDS = {name: text for group in GROUPS.values() for name, text in group.items()}

_RIGHT_TO_LEFT = {"ar", "ckb", "dv", "fa", "he", "iw", "ps", "sd", "ug", "ur", "yi"}
_RIGHT_TO_LEFT_SCRIPTS = {"adlm", "arab", "hebr", "nkoo", "rohg", "syrc", "thaa"}


def placeholders(text: str) -> set[str]:
    return set(re.findall(r"\{[^{}]*\}", text))


def direction_of(language: str) -> str:
    """Of a tag such as "ar-EG". Its script, as in "pa-Arab", counts before its language."""
    first, *rest = language.lower().split("-")
    if rest and len(rest[0]) == 4:
        return "rtl" if rest[0] in _RIGHT_TO_LEFT_SCRIPTS else "ltr"
    return "rtl" if first in _RIGHT_TO_LEFT else "ltr"
