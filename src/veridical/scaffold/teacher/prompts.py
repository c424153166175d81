"""What each model in the pipeline is asked. Every prompt opens with the name of its task."""

from veridical.scaffold.records import CATEGORIES, STEPS

_MEANINGS = (
    "a property of a thing that is picked out through its place among others; always with options",
    "layout, or simple physics",
    "what could serve which purpose, given what lies around it",
    "something placed oddly or unsafely",
    'asks about a likely thing that is absent as though it were there, never with "is there" or "if"',
)
_CATEGORIES = "\n".join(f"- {name}: {meaning}" for name, meaning in zip(CATEGORIES, _MEANINGS, strict=True))
_QUESTION = (
    'A question is {"id": "Q1", "type": "single_choice", "multi_select" or "open_ended", "category": ..., '
    '"question": ..., "options": four texts that start "A. " to "D. ", or null, "answer": letters such as "A,C", '
    "or a short text}."
)
_JSON = "Reply with one JSON object only: "


def write_questions(count: int) -> str:
    return (
        f"Task: write questions.\nWrite {count} questions about this photo, with at least {count // 7 or 1} in each "
        f"category and about a quarter open-ended.\n{_CATEGORIES}\nAsk only about large, clear things. Each question "
        "has one answer that the photo proves, takes three or more things and their relations to reach, needs no "
        f'measuring, and cannot be guessed without the photo.\n{_QUESTION}\n{_JSON}{{"questions": [...]}}'
    )


def answer_blind(question: str) -> str:
    return (
        "Task: guess.\nThis is about a photo that you cannot see. Give your best guess.\n"
        f'{question}\n{_JSON}{{"answer": "..."}}'
    )


def compare(question: str, reference: str, reply: str) -> str:
    return (
        f"Task: compare answers.\nQuestion: {question}\nReference: {reference}\nReply: {reply}\n"
        f'Does the reply mean the same as the reference? {_JSON}{{"similar": true or false}}'
    )


def describe_scene() -> str:
    return f'Task: describe the scene.\n{_JSON}{{"room_type": "the kind of place", "scene_summary": "..."}}'


def review_sense(scene: str, questions: str) -> str:
    return (
        f"Task: review for sense.\nThe scene: {scene}\nThe questions: {questions}\nMark a question as bad only if it "
        "clearly does not fit such a place, rests on physics that no photo shows, or contradicts itself. A false "
        f'premise is intended. {_JSON}{{"results": [{{"id": ..., "bad_question": true or false, "reason": ...}}]}}, '
        "with each id once."
    )


def review_truth(labels: str | None, questions: str) -> str:
    given = f"The second picture marks these labels, with boxes from 0 to 1: {labels}\n" if labels else ""
    return (
        f"Task: review against the photo.\n{given}The questions: {questions}\nPass each one whose answer is right, "
        "mend one that a small change would save, and delete the rest. In a false-premise question the thing must "
        f'really be absent. {_QUESTION}\n{_JSON}{{"results": [{{"id": ..., "delete": true or false, "reason": ..., '
        '"mended": the whole question, or null}]}, with each id once.'
    )


def structure(question: str, exemplars: list[str], feedback: list[str]) -> str:
    shown = "".join(f"An example from another photo: {exemplar}\n" for exemplar in exemplars)
    faults = "".join(f"Attempt {number} was refused: {fault}\n" for number, fault in enumerate(feedback, 1))
    chain = ", ".join(f'"[{name}]: ..."' for name in STEPS)
    return (
        f"Task: structure.\n{shown}The question, with its fixed answer: {question}\n{faults}Show how the photo leads "
        "to that answer. List three or more things that matter, and three or more relations between them, with "
        "predicates such as left_of, on or behind. Never list a thing that is absent. The conclusion restates the "
        f'answer.\n{_JSON}{{"key_objects": [...], "scene_graph": ["mug --on--> desk", ...], '
        f'"reasoning_chain": [{chain}]}}'
    )


def check_consistency(question: str, annotation: str) -> str:
    return (
        f"Task: check consistency.\nThe question: {question}\nIts annotation: {annotation}\nIt fails if the steps use "
        "things or relations that it does not list, if the conclusion differs from the answer, or if a wrong option "
        f'or an absent thing is treated as true. {_JSON}{{"pass": true or false, "feedback": "what to change"}}'
    )
