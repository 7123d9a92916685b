#!/usr/bin/env bash
# Runs the binaries of `make gpu-tests` on a machine with a GPU. Arguments go to each of them, such as -test.short.
# WRAPPER runs each under a tool: WRAPPER='compute-sanitizer --error-exitcode 1'.
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export HUNCH_TEST_DEVICE=cuda
shopt -s globstar failglob

status=0
for binary in "$root"/bin/gpu-tests/**/*.test; do
  package=${binary#"$root"/bin/gpu-tests/}
  package=${package%.test}
  echo "== $package"
  (cd "$root/$package" && ${WRAPPER:-} "$binary" "$@") || status=1
done
exit $status
