#!/usr/bin/env bash
# Checks NCCL ranks that share one GPU against one rank, and how they fail. It runs the binaries of `make gpu-tests`.
# The argument selects tests. Where the system has no NCCL, PyTorch's is used.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
tests=${1:-'TestRanksKeepTheOutput/^2_ranks|TestALostRank'}

if ! ldconfig -p 2>/dev/null | grep libnccl.so.2 >/dev/null; then
  wheel=$(python3 -c 'import nvidia.nccl as n; print(list(n.__path__)[0])' 2>/dev/null) &&
    export LD_LIBRARY_PATH=$wheel/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
export HUNCH_TEST_DEVICE=cuda NCCL_DEBUG=${NCCL_DEBUG:-WARN}
cd "$root/engine"
exec "$root/bin/gpu-tests/engine.test" -test.v -test.timeout "${TIMEOUT:-2m}" -test.run "$tests"
