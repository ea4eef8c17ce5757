"""Prints the streams that agentx-harness builds, for each line of {"trace", "options"} on stdin."""

import json
import logging
import sys
from types import SimpleNamespace

from aiperf.common.environment import Environment
from aiperf.common.exceptions import AIPerfError
from aiperf.dataset.loader.weka_trace import WekaTraceLoader
from aiperf.dataset.loader.weka_trace_models import WekaTrace

MODELS = ["a", "b"]


class CountingLoader(WekaTraceLoader):
    """A message's text is its length in tokens, so no tokenizer is needed."""

    bpe_stable_terminator_tokens = ()

    def _decode_block_tokens(self, hash_ids):
        return [0] * (64 * len(hash_ids))

    def sample_partial_tail_tokens(self, n_tokens, seed):
        return [0] * n_tokens

    def _decode_tokens_to_text(self, tokens):
        return str(len(tokens))


def configure(loader, options):
    for name, value in options["variables"].items():
        setattr(Environment.DATASET, f"WEKA_{name}", value)
    loader.prompt_generator = SimpleNamespace(
        _cache={}, _hash_id_corpus_rng=SimpleNamespace(set_trace_id=lambda _: None)
    )
    loader._configured_model_names = MODELS
    loader._max_isl = options["max_isl"]
    loader._max_osl = options["max_osl"]
    loader._use_think_time_only = options["think_time"]
    loader._inter_turn_delay_cap_seconds = options["delay_cap"]
    loader._tool_shaped_messages = options["tool_shaped"]


def describe_turns(conversation):
    messages = []
    for turn in conversation.turns:
        messages = ([] if turn.reset_context else messages) + [
            [message["role"], int(message["content"])] for message in turn.raw_messages
        ]
        inner = turn.source_inner_idx
        yield {
            "src": [turn.source_outer_idx] + ([] if inner is None else [inner]),
            "t_ms": turn.timestamp,
            "api_ms": turn.api_time_ms,
            "delay_ms": turn.delay,
            "model": MODELS.index(turn.model),
            "max_tokens": turn.max_tokens,
            "input_kind": turn.input_kind,
            "hit_blocks": turn.theoretical_prefix_cache_hit_blocks,
            "total_blocks": turn.theoretical_prefix_cache_total_blocks,
            "after": sorted([ref.conversation_id, ref.turn_index] for ref in turn.replay_predecessors),
            "messages": messages,
        }


def describe(conversation, root):
    branch = next((b for b in root.branches if conversation.session_id in b.child_conversation_ids), None)

    def root_turn(branch_ids):
        found = (n for n, turn in enumerate(root.turns) if branch and branch.branch_id in branch_ids(turn))
        return next(found, None)

    return {
        "id": conversation.session_id,
        "parent": conversation.parent_conversation_id,
        "scope": conversation.replay_scope_id,
        "branch": branch and branch.branch_id,
        "branch_start_ms": branch and branch.start_timestamp_ms,
        "spawn_turn": root_turn(lambda turn: turn.branch_ids),
        "join_turn": root_turn(lambda turn: [join.branch_id for join in turn.prerequisites]),
        "turns": list(describe_turns(conversation)),
    }


logging.disable(logging.CRITICAL)
loader = CountingLoader()
for line in sys.stdin:
    case = json.loads(line)
    configure(loader, case["options"])
    try:
        trace = WekaTrace.model_validate(case["trace"])
        conversations = loader.convert_to_conversations({trace.id: [trace]})
    except (AIPerfError, NotImplementedError, ValueError) as error:
        print(json.dumps({"error": repr(error)}))
    else:
        print(json.dumps([describe(conversation, conversations[0]) for conversation in conversations]))
