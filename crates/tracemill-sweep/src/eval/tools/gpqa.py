"""Turns GPQA's rows into multiple-choice questions."""

import random
from typing import Any

ANSWERS = ["Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3"]
LETTERS = "ABCD"


def shuffled_twice(rows: Any) -> Any:
    """Each question twice, with its choices in a new order each time."""
    generator = random.Random(3407)
    questions = []
    for row in [*rows, *rows]:
        order = generator.sample(ANSWERS, len(ANSWERS))
        options = [f"{LETTERS[place]}) {str(row[answer]).strip()}" for place, answer in enumerate(order)]
        letter = LETTERS[order.index(ANSWERS[0])]
        questions.append({"Question": row["Question"], "options": "\n".join(options), "letter": letter})
    return rows.from_list(questions)
