package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"hunch/engine"
)

func TestFlagsWithoutEffectSaySo(t *testing.T) {
	for _, c := range [][2]string{
		{"--enforce-eager", "--enforce-eager"},
		{"--dtype=half", "--dtype"},
		{"-q awq_marlin", "--quantization awq_marlin"},
		{"--quantization None", "--quantization None"},
		{"-pp 1", "--pipeline-parallel-size"},
		{"--cpu-offload-gb 2.5", "--cpu-offload-gb"},
		{"--node-rank 0.0", "--node-rank"},
		{"--no-async-scheduling", "--async-scheduling"},
		{"--no-enable-log-requests", "--enable-log-requests"},
		{"--disable-lora", "--enable-lora"},
		{"--enable-custom-all-reduce", "--disable-custom-all-reduce"},
		{"--no-enable-chunked-prefill", "--no-enable-chunked-prefill"},
		{"--enable-chunked-prefill False", "--enable-chunked-prefill"},
		{"--cudagraph-capture-sizes 1 2 4", "--cudagraph-capture-sizes"},
		{`--compilation-config {"mode":3}`, "--compilation-config"},
		{"--compilation-config 3", "--compilation-config"},
		{"-cc.pass_config.fuse=true -cc.custom_ops+ -rms_norm", "--compilation-config"},
		{"-O3", "--optimization-level"},
		{"-O.level=3", "--optimization-level"},
		{"--limit-mm-per-prompt.image 0", "--limit-mm-per-prompt"},
		{`--allowed-methods ["*"]`, "--allowed-methods"},
		{"--guided-decoding-backend xgrammar", "--guided-decoding-backend"},
		{"--structured-outputs-config.backend guidance", "--structured-outputs-config.backend"},
		{"--enable-prompt-tokens-details", "--enable-prompt-tokens-details"},
		{"--load-format fastsafetensors", "--load-format fastsafetensors"},
		{"--kv-cache-dtype bfloat16", "--kv-cache-dtype bfloat16"},
		{"--block-size 1", "--block-size 1"},
	} {
		got, want := parse(t, "m "+c[0]), parse(t, "m")
		if len(got.notes) != 1 || !strings.HasPrefix(got.notes[0], c[1]+" has no effect: ") {
			t.Errorf("%s logs %q", c[0], got.notes)
		}
		got.notes = nil
		expect(t, c[0], got, want)
	}
}

func TestWhatWouldChangeAnswersOrAccessIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"--quantization-config {}":                 "--quantization-config is not supported",
		"--runner pooling":                         "--runner=pooling is not supported",
		"--logits-processors a:A b:B":              "--logits-processors is not supported",
		"--logprobs-mode raw_logits":               "--logprobs-mode=raw_logits is not supported",
		"--middleware auth.Check":                  "--middleware is not supported",
		"--ssl-cert-reqs 2":                        "--ssl-cert-reqs=2 is not supported",
		"--omni --its-own-flag 2":                  "--omni is not supported",
		"--guided-decoding-disable-any-whitespace": "bounds whitespace",

		"--uds s.sock":                     "--uds is not supported",
		"--device-ids 2,3":                 "CUDA_VISIBLE_DEVICES",
		"--kv-transfer-config.key secret":  "--kv-transfer-config is not supported: Hunch exchanges",
		"-dp 2 --enable-lora":              "on one machine; leave it out\n--enable-lora is not supported",
		"--spec-method medusa":             "the method medusa is not supported",
		"--spec-method mtp --spec-model d": "the method mtp uses no model",
		"--spec-model d -sc.subfolder eag": "--speculative-config.subfolder is not supported",

		"--override-generation-config.presence_penalty 1.5":    "presence_penalty=1.5 is not supported",
		"--structured-outputs-config.enable_in_reasoning true": "enable_in_reasoning is not supported",
	} {
		expectRefusal(t, "m "+line, want)
	}
}

func TestTheFlagsOfQwensModelCards(t *testing.T) {
	got := parse(t, `m --tensor-parallel-size 8 --max-model-len 262144 --reasoning-parser qwen3 `+
		`--enable-auto-tool-choice --tool-call-parser qwen3_coder --language-model-only --trust-remote-code `+
		`--speculative-config {"method":"qwen3_next_mtp","num_speculative_tokens":2} --mamba-cache-mode align `+
		`--mm-encoder-tp-mode data --mm-processor-cache-type shm --enable-prefix-caching`)
	want := parse(t, "m -tp 8 --max-model-len 256K --reasoning-parser qwen3 --tool-call-parser qwen3_coder "+
		"--speculative-model mtp --num-speculative-tokens 2")
	got.notes = nil
	expect(t, "the card's flags", got, want)
}

func TestOnlyAMisspellingIsUnknown(t *testing.T) {
	for line, want := range map[string]string{
		"--async-shceduling":    "did you mean --async-scheduling?",
		"--rope-scalling {}":    "did you mean --rope-scaling?",
		"--hf-overides.a 1":     "did you mean --hf-overrides?",
		"--ssl-c x":             "it could be --ssl-ca-certs, --ssl-cert-reqs, --ssl-certfile or --ssl-ciphers",
		"--port.a 1":            "--port takes no keys",
		"-xyz 1":                "-xyz: there is no such flag",
		"--max-model-l":         "needs an argument: --max-model-len",
		"--hf-overrides [1]":    "JSON object",
		"--no-max-model-len":    "there is no such flag",
		"--enforce-eager=maybe": "invalid argument",
	} {
		expectRefusal(t, "m "+line, want)
	}
}

func TestVLLMsSpellings(t *testing.T) {
	const ngram = "--speculative-model ngram --num-speculative-tokens 3"
	for _, pair := range [][2]string{
		{"--gpu-memory-util 0.5 --tensor-par=2", "--gpu-memory-utilization 0.5 -tp 2"},
		{"--ro /a", "--root-path /a"},
		{"--gpu-mem 0.5", "--gpu-memory-utilization 0.5"},
		{"--gpu-memory 0.5", "--gpu-memory-utilization 0.5"},
		{"--device-memory-utilization 0.5", "--gpu-memory-utilization 0.5"},
		{"--served-model a b", "--served-model-name=a --served-model-name=b"},
		{"--api-key -k m", "--api-key=-k"},
		{"--api-key --enforce-eager", "--api-key=--enforce-eager"},
		{"--disable-prefix-caching", "--no-enable-prefix-caching"},
		{"--no-enable-prefix", "--no-enable-prefix-caching"},
		{"--max-model-len auto", ""},
		{"--max-model-len -1", ""},
		{"--max-model-len 32k", "--max-model-len 32000"},
		{"--max-num-queued-reqs 9", "--max-concurrent-requests 9"},
		{"--uvicorn-log-level warning", "--disable-uvicorn-access-log"},
		{"--tool-call-parser= --reasoning-parser= --hf-token --hf-overrides=", ""},
		{"--structured-outputs-config.reasoning_parser qwen3", "--reasoning-parser qwen3"},
		{"--speculative-config.method ngram --speculative_config.num_speculative_tokens=3", ngram},
		{`-sc.num_speculative_tokens 3 -sc {"method":"ngram_gpu","num_speculative_tokens":5}`, ngram},
		{"--spec-method ngram --spec-tokens 3", ngram},
		{`-sc {"method":"mtp","num_speculative_tokens":2}`, "--speculative-model mtp --num-speculative-tokens 2"},
		{"--spec-method qwen3_next_mtp", "--speculative-model mtp"},
		{"--spec-method qwen3_5_mtp", "--speculative-model mtp"},
		{"--spec-model d -sc.revision 1.10", "--speculative-model d --speculative-revision 1.10"},
		{"--config " + writeFile(t, "speculative-config.method: ngram\nspec-tokens: 3"), ngram},
		{"--spec-tokens 3 --config " + writeFile(t, "speculative-config: {method: ngram}\nspec-tokens: 5"), ngram},
		{"--config " + writeFile(t, "disable-prefix-caching: yes\ngpu-memory-util: 0.5"),
			"--no-enable-prefix-caching --gpu-memory-utilization 0.5"},
		{"--config " + writeFile(t, "cudagraph-capture-sizes: [1, 2]\ncompilation-config: {mode: 3}"),
			"--cudagraph-capture-sizes 1 2 -cc.mode 3"},
	} {
		expect(t, pair[0], parse(t, "--model m "+pair[0]), parse(t, "m "+pair[1]))
	}
}

func TestOverridesArriveAsOneObject(t *testing.T) {
	file := writeFile(t, "hf-overrides: {a: {b: 1}}\nrope-scaling: {factor: 2}\nhf-overrides.c: false")
	for line, want := range map[string]string{
		`--hf-overrides {"b":1,"a":2}`:                          `{"b":1,"a":2}`,
		`--hf-overrides {"a":1} --hf-overrides {"b":1}`:         `{"b":1}`,
		`--rope-theta 1e6 --rope-scaling {"factor":4.0}`:        `{"rope_scaling":{"factor":4.0},"rope_theta":1e6}`,
		`--rope-scaling.factor 4 --hf-overrides {"a":1}`:        `{"a":1,"rope_scaling":{"factor":4}}`,
		`--hf-overrides.a_b.c 128K --hf-overrides.a_b.d x=y`:    `{"a_b":{"c":131072,"d":"x=y"}}`,
		`--hf-overrides.a+ x --hf-overrides.a+=y,z`:             `{"a":["x","y","z"]}`,
		`--hf-overrides.a.b 2 --config ` + file:                 `{"a":{"b":2},"c":false,"rope_scaling":{"factor":2}}`,
		`--hf-overrides {"rope_scaling":null} --config ` + file: `{"rope_scaling":null}`,
	} {
		expect(t, line, string(parse(t, "m "+line).engine.ConfigOverrides), want)
	}
}

func TestSamplingDefaults(t *testing.T) {
	const overrides = `{"temperature":0.6,"max_tokens":9}`
	s := parse(t, "m --generation-config folder --override-generation-config "+overrides)
	expect(t, "options", []string{s.engine.GenerationConfig, string(s.engine.GenerationOverrides)},
		[]string{"folder", overrides})
	if len(s.notes) != 1 || !strings.HasPrefix(s.notes[0], "--override-generation-config.max_tokens has no effect") {
		t.Errorf("the notes are %q", s.notes)
	}
}

func TestAFileOfJSONReadsAsJSON(t *testing.T) {
	// As Python writes a character outside the basic plane, and with what YAML takes only escaped.
	const name = `"\ud83d\ude00 \\ud83d \/ \" é` + "\x7f\u0085\u2028" + `"`
	var want string
	check(t, json.Unmarshal([]byte(name), &want))
	text := "{\r\n\t\"model\": \"m\",\r\n\t\"revision\": 1.10,\r\n\t\"served-model-name\": [" + name + "],\r\n" +
		"\t\"speculative-config\": {\"model\": " + name + "}\r\n}"
	for _, mark := range []string{"", "\uFEFF"} {
		s := parse(t, "--config "+writeFile(t, mark+text))
		expect(t, "settings", []any{s.api.ModelNames, s.engine.Speculation, s.engine.Revision},
			[]any{[]string{want}, engine.Speculation{Model: want, Policy: "adaptive"}, "1.10"})
	}
	expectRefusal(t, "--config "+writeFile(t, strings.Replace(text, "revision", "port", 1)), "line 3: port")
}

func TestTheHubsTokenReachesTheEnvironmentAndNoResult(t *testing.T) {
	t.Setenv("HF_TOKEN", "")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	cmd := newBenchOfflineCommand(&benchOutput{})
	cmd.SetContext(t.Context())
	check(t, cmd.ParseFlags([]string{"--hf-token=secret"}))
	saved, err := newResult(cmd).Encode()
	if err != nil || strings.Contains(string(saved), "hf-token") {
		t.Errorf("the result is %s, with the error %v", saved, err)
	}
	parse(t, "m --hf-token other")
	expect(t, "variables", os.Getenv("HF_TOKEN")+os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN"), "other")
}

func TestOnlyTheLongHelpListsVLLMsFlags(t *testing.T) {
	for command, flag := range map[string]string{"serve": "--attention-backend", "bench serve": "--ramp-up-strategy"} {
		for help, want := range map[string]bool{"-h": false, "--help": false, "--help=all": true} {
			out, err := run(t.Context(), "", strings.Fields(command+" "+help)...)
			if err != nil || strings.Contains(out, flag) != want || !strings.Contains(out, "--tokenizer ") {
				t.Errorf("%s %s gives the error %v and:\n%s", command, help, err, out)
			}
		}
	}
}
