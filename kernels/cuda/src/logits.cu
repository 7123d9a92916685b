// What happens to logits besides sampling: device.Temper, device.Adjust and device.Rank.
#include "logit_row.cuh"

// The grid is (rows, slices of a row). One logit at a time, because a vocabulary may have any size.
KERNEL __launch_bounds__(ROW_THREADS) temper(const TemperParams p) {
  releaseNext();
  float* row = p.logits + int64_t(blockIdx.x) * p.width;
  awaitPrevious();
  for (int id = blockIdx.y * ROW_THREADS + threadIdx.x; id < p.width; id += gridDim.y * ROW_THREADS) {
    const float logit = __ldcg(row + id) * p.scale;
    row[id] = p.cap != 0 && isfinite(logit) ? p.cap * tanhf(logit / p.cap) : logit;
  }
}

INLINE float adjusted(float logit, const AdjustRun& run, Edit edit, bool banned) {
  float x = logit + edit.bias;
  if (edit.count > 0 || edit.inPrompt) x = x > 0 ? x / run.repetition : __fmul_rn(x, run.repetition);
  if (edit.count > 0) x -= run.presence + __fmul_rn(edit.count, run.frequency);
  return banned || x < BANNED ? fmaf(logit, 0, BANNED) : x;  // NaN if the logit is not finite
}

// One block for each run, so that its edits cross the bus once.
KERNEL __launch_bounds__(SAMPLE_THREADS) adjust(const AdjustParams p) {
  extern __shared__ uint32_t taken[];  // a bit for each id that a thread has dealt with
  releaseNext();
  const AdjustRun& run = readOnce(p.runs[blockIdx.x]);
  for (int word = threadIdx.x; word * 32 < p.drawable; word += SAMPLE_THREADS) taken[word] = 0;
  __syncthreads();
  awaitPrevious();

  const auto draft = [&](int i) { return __ldcg(p.tokens + run.draftSlot + i); };
  const auto logit = [&](int row, int id) { return run.logits + int64_t(row) * p.width + id; };
  const auto apply = [&](Edit edit) {
    const uint32_t bit = 1u << edit.id % 32;
    if (atomicOr(&taken[edit.id / 32], bit) & bit) return;
    for (int row = 0, counted = 0; row < run.rows; row++) {
      for (; counted < run.drafts + row; counted++) edit.count += draft(counted) == edit.id;
      *logit(row, edit.id) = adjusted(__ldcg(logit(row, edit.id)), run, edit, row < edit.bannedRows);
    }
  };
  for (int i = threadIdx.x; i < run.editCount; i += SAMPLE_THREADS) apply(run.edits[i]);
  __syncthreads();

  if (run.only) {
    for (int id = threadIdx.x; id < p.drawable; id += SAMPLE_THREADS) apply({id, 0, 0, UINT16_MAX});
  } else {
    for (int i = threadIdx.x; i < run.drafts + run.rows - 1; i += SAMPLE_THREADS) {
      if (unsigned(draft(i)) < p.drawable) apply({draft(i)});
    }
  }
}

// The same grid as sample.
KERNEL __launch_bounds__(SAMPLE_THREADS) rank(const RankParams p) {
  const RankRow& request = readOnce(p.rows[blockIdx.x]);
  const bool writer = threadIdx.x == 0 && blockIdx.y == 0;
  awaitPrevious();
  const LogitRow row(request.logits, p.drawable);
  if (row.top.id == INVALID) {
    for (int i = 0; writer && i <= request.top; i++) request.out[i] = {INVALID};
    return;
  }

  const int token = __ldcg(p.tokens + request.slot);
  const bool drawable = unsigned(token) < p.drawable;
  const Best asked = {drawable ? __ldcg(request.logits + token) : 0, token};
  Best own;
  float total = 0;
  int ahead = 0;
  row.each([&](int id, float logit) {
    own.offer(logit, id);
    total += __expf(logit - row.top.score);
    ahead += Best{logit, id}.precedes(asked);
  });
  const float logTotal = logf(sumOverRow(total));
  const auto ranked = [&](Best b, int place) { return Ranked{b.id, place, b.score - row.top.score - logTotal}; };
  ahead = sumOverRow(ahead);
  if (writer) request.out[0] = drawable ? ranked(asked, ahead + 1) : Ranked{INVALID};

  // Each round takes the best that any thread has left, and only that thread looks for its next.
  for (int place = 1; place <= request.top; place++) {
    const Best winner = own.ofRow();
    if (writer) request.out[place] = ranked(winner, place);
    if (winner.id != own.id) continue;
    own = {};
    row.each([&](int id, float logit) {
      if (winner.precedes({logit, id})) own.offer(logit, id);
    });
  }
}
