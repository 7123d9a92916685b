# Every form that a value can take: text, numbers with and without a suffix, switches, lists, an object and null.
model: example/tiny
revision:
load-format: dummy
device: cpu
seed: 7
max-model-len: 0.25K
max_num_seqs: 8
max-num-batched-tokens: 64
kv-cache-dtype: fp8_values
no-enable-prefix-caching: yes
speculative-policy: fixed
synthetic-acceptance: 0.75
speculative-config:
  model: example/tiny
  num_speculative_tokens: 3
  prompt_lookup_max: 5

served-model-name: [tiny, other]
api-key:
  - first
  - "second"
allowed-origins: '["https://app.example"]'
per-request-spec-decode-metrics: detailed
client-timeout: 90.5
disable-log-stats: true
dtype: half
