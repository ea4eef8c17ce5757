#!/usr/bin/env bash
# Checks an installed tracemill from outside the checkout: the demo, and a replay against a real server.
#
# Usage: .ci/installed.sh PROGRAM URL
set -euo pipefail
program=$(realpath "$1")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

"$program" --version
"$program" demo --concurrency 2,4 --benchmark-duration 2
test -s tracemill-demo/demo.html

"$program" traces synth --count 4 --output long.jsonl
"$program" traces shrink long.jsonl --max-context 2000 --block-size 4 --time-scale 0.01 --output short.jsonl
"$program" profile --url "$2" --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --input-file short.jsonl \
    --concurrency 2 --warmup-requests-per-lane 1 --synthesis-max-osl 8 --benchmark-duration 8
python3 -c '
import json
requests = json.load(open("artifacts/profile_export_aiperf.json"))["tracemill"]["requests"]
assert requests["succeeded"] == requests["sent"] > 0, requests'
