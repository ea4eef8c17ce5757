"""Makes lm-eval grade the reasoning of a reply whose answer is empty, as InferenceX does."""

import importlib
import importlib.util
import inspect
from typing import Any


def patch() -> None:
    client = importlib.import_module("lm_eval.models.openai_completions").LocalChatCompletion
    # A static method in some releases, and an ordinary one in others.
    parse = inspect.getattr_static(client, "parse_generations")

    def parse_generations(self: Any, outputs: Any, **options: Any) -> Any:
        for reply in outputs if isinstance(outputs, list) else [outputs]:
            for choice in reply.get("choices") or []:
                message = choice.get("message") or {}
                if not message.get("content"):
                    message["content"] = message.get("reasoning_content") or message.get("reasoning") or ""
        return parse.__get__(self)(outputs, **options)

    client.parse_generations = parse_generations


# A launcher of lm-eval may be another Python.
if importlib.util.find_spec("lm_eval"):
    patch()
