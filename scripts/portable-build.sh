#!/usr/bin/env bash
# Builds a wheel and a bare binary that need nothing but glibc 2.17 or later, and so run in any engine's container.
#
# Usage: scripts/portable-build.sh [x86_64|aarch64] [MATURIN_FLAG...]
# Needs: pip install 'maturin[zig]', and for another processor `rustup target add aarch64-unknown-linux-gnu`.
set -euo pipefail
cd "$(dirname "$0")/.."

processor=${1:-$(uname -m)}
case $processor in
x86_64 | aarch64) ;;
*)
    echo "error: cannot build for '$processor'; give x86_64 or aarch64" >&2
    exit 2
    ;;
esac
if ! command -v maturin >/dev/null || ! python3 -m ziglang version >/dev/null 2>&1; then
    echo "error: maturin or zig is missing; run pip install 'maturin[zig]'" >&2
    exit 2
fi

folder=dist/$processor
rm -rf "$folder"
# zig links against the symbols of an old glibc, and maturin refuses a binary that needs anything newer.
maturin build --profile "${PROFILE:-release}" --zig --compatibility manylinux2014 \
    --target "$processor-unknown-linux-gnu" --out "$folder" "${@:2}"

python3 -m zipfile --extract "$folder"/*.whl "$folder/unpacked"
install -m 755 "$folder"/unpacked/*.data/scripts/tracemill "$folder/tracemill"
rm -r "$folder/unpacked"
ls "$folder"/*
