#!/usr/bin/env bash
# Holds the CUDA build to transformers, on a machine with an 80 GB GPU, PyTorch, transformers and AutoAWQ:
#
#   scripts/check_parity.sh [MODEL]
#
# It checks random AWQ checkpoints with the widths of the 70B and the 3B. Given the name or folder of a small chat
# model, it also checks that, as it is and quantised to AWQ. The checks run at once, and need 8 GB in TMPDIR.
# HUNCH and MODEL_TEST name the binaries, CHECKS selects from "wide real"; WIDE_FLAGS and REAL_FLAGS go to parity.py.
# A rehearsal on the CPU: DEVICE=cpu WIDE_FLAGS='--shrink 8 --rows 80 --far 300' REAL_FLAGS='--rows 80 --far 100'.
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
model=${1:-}
device=${DEVICE:-cuda}
checks=${CHECKS:-wide${model:+ real}}
hunch=$(realpath -m "${HUNCH:-$root/bin/cuda/hunch}")
model_test=$(realpath -m "${MODEL_TEST:-$root/bin/gpu-tests/internal/model.test}")
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export HF_HUB_DISABLE_PROGRESS_BARS=1 PYTHONUNBUFFERED=1 OMP_NUM_THREADS=${OMP_NUM_THREADS:-2}

# check NAME COMMAND... prints the command's output in one piece, as soon as it ends.
check() {
  local name=$1 verdict=ok
  shift
  "$@" >"$work/$name.log" 2>&1 || verdict=FAILED
  echo "$verdict $name, after $SECONDS s" | tee -a "$work/verdicts" >>"$work/$name.log"
  cat "$work/$name.log"
  [[ $verdict == ok ]]
}

# logits NAME KIND SOURCE FLAGS... has the reference score a text, and Hunch's model score it in batches of each size.
logits() {
  "$python" "$root/scripts/parity.py" "$2" "$3" "$work/$1" "${@:4}" || return
  (cd "$root/internal/model" && HUNCH_TEST_DEVICE=$device HUNCH_PARITY_DIR=$work/$1 \
    "$model_test" -test.run '^TestParity$' -test.v) | sed -E '/^(===|PASS| *--- PASS)/d; s/^ +[a-z_]+\.go:[0-9]+: //'
}

answers() {
  "$python" "$root/scripts/check_server.py" "$hunch" "$@" --device "$device"
}

read -ra wide_flags <<<"${WIDE_FLAGS:-}"
read -ra real_flags <<<"${REAL_FLAGS:-}"
if [[ $checks == *wide* ]]; then
  for shape in llama-3.3-70b-awq llama-3.2-3b-awq; do
    check "$shape" logits "$shape" wide "$root/testdata/shapes/$shape" "${wide_flags[@]}" &
  done
fi
if [[ $checks == *real* ]]; then
  awq=$work/awq
  check answers answers "$model" &
  check logits logits real real "$model" "${real_flags[@]}" &
  if check quantise "$python" "$root/scripts/parity.py" quantise "$model" "$awq"; then
    check awq-logits logits real-awq real "$awq" "${real_flags[@]}" &
    check awq-fp8-answers answers "$awq" --kv-cache-dtype fp8_e4m3 &
    check awq-fp8-drafted-answers answers "$awq" --kv-cache-dtype fp8_e4m3 --speculative-model "$model" \
      --speculative-policy fixed &
  fi
fi
wait
echo
cat "$work/verdicts" && ! grep -q FAILED "$work/verdicts"
