package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hunch/internal/checkpoint"
	"hunch/internal/hub"
	"hunch/internal/model/modeltest"
)

func TestTinyModelsEqualTransformers(t *testing.T) {
	for i, name := range modeltest.Names() {
		t.Run(name, func(t *testing.T) {
			want := readExpected[expected](t, testdata+"expected/"+name+".json")
			dir := modeltest.Write(t, name, modeltest.Options{Shards: 1 + i%3})
			if got := digest(t, dir); got != want.Digest {
				t.Fatalf("the tensors have digest %s, but those that transformers wrote had %s", got, want.Digest)
			}
			length := len(want.Cases[0].Tokens)
			r := openRig(t, dir, rigOptions{rows: length, tokens: 8 * length})
			for _, c := range want.Cases {
				check := r.compare(want.Kind, c)
				for _, count := range []int{length, 1, 6, 67} {
					check.stepTo(length, count, check.prefilled(0))
					check.report(fmt.Sprintf("%d rows a pass", count))
				}
				readers := []*textReader{check.prefilled(0), check.prefilled(60), check.prefilled(length - 66)}
				for range 22 {
					check.step(3, readers...)
				}
				check.report("3 sequences a pass")
			}
		})
	}
}

// The angles at position 32,000 must agree to 10⁻⁵, which holds the fast pairs to the last bit. Slow ones may
// differ there: PyTorch's power function is not correctly rounded.
func TestFrequenciesEqualTransformers(t *testing.T) {
	shapes := readExpected[map[string][]float32](t, testdata+"frequencies.json")
	if len(shapes) == 0 {
		t.Fatal("there are no frequencies to compare")
	}
	for name, want := range shapes {
		c := must(ReadConfig(testdata + "shapes/" + name))(t)
		got := c.Rope.Frequencies(cmp.Or(c.Rotated, c.HeadSize))
		if s := c.Sliding; c.Mixed() && s.Rope != c.Rope {
			got = append(got, s.Rope.Frequencies(s.HeadSize)...)
		}
		if !slices.EqualFunc(got, want, sameAngle) {
			t.Errorf("%s:\ngot  %v\nwant %v", name, got, want)
		}
	}
}

func sameAngle(a, b float32) bool { return 32000*max(a-b, b-a) < 1e-5 }

func TestRopeScalingEqualsTransformers(t *testing.T) {
	for _, want := range readExpected[[]struct {
		Settings    object
		Amplitude   float32
		Frequencies []float32
	}](t, testdata+"ropes.json") {
		rope := must(ReadConfig(configFolder(t, object{"rope_parameters": want.Settings})))(t).Rope
		got := rope.Frequencies(128)
		if !slices.EqualFunc(got, want.Frequencies, sameAngle) || rope.Amplitude.Factor() != want.Amplitude {
			t.Errorf("got %v and the amplitude %v, want %+v", got, rope.Amplitude, want)
		}
	}
}

// digest is that of scripts/model_reference.py.
func digest(t *testing.T, dir string) string {
	t.Helper()
	files := must(checkpoint.Open(dir))(t)
	defer files.Close()
	hash := sha256.New()
	for _, name := range files.Names() {
		tensor, _ := files.Tensor(name)
		fmt.Fprintf(hash, "%s %s %v\n%s", name, tensor.Type, tensor.Shape, tensor.Data)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// The expected texts are transformers' greedy answers. Where no step of decoding them has a near-tie, Hunch's greedy
// answer is the same.
func TestRealModelEqualsTransformers(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads and runs a real model")
	}
	want := readExpected[expected](t, testdata+"expected/smollm2-135m.json")
	dir := must(hub.Resolve(t.Context(), want.Checkpoint, hub.Options{}))(t)
	r := openRig(t, dir, rigOptions{rows: 16, tokens: 256})
	for i, c := range want.Cases {
		check := r.compare(want.Kind, c)
		check.stepTo(len(c.Tokens), 1, check.prefilled(c.Rows[0].Position))
		check.report(fmt.Sprintf("answer %d", i/2+1))
	}
}

// TestParity checks what scripts/parity.py wrote to the folder HUNCH_PARITY_DIR. Without one it takes a tiny model
// through the same steps.
func TestParity(t *testing.T) {
	folder := os.Getenv("HUNCH_PARITY_DIR")
	if folder == "" {
		want := readExpected[expected](t, testdata+"expected/llama-awq128.json")
		want.Checkpoint, want.Rows, want.Far = modeltest.Write(t, want.Checkpoint, modeltest.Options{}), 80, 9
		checkParity(t, want)
		return
	}
	files := must(filepath.Glob(filepath.Join(folder, "*.json")))(t)
	if len(files) == 0 {
		t.Fatalf("HUNCH_PARITY_DIR %s has no expected values: run scripts/parity.py", folder)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".json"), func(t *testing.T) {
			checkParity(t, readExpected[expected](t, file))
		})
	}
}

// checkParity runs batches of 1, 6, 64 and want.Rows rows from position 0 and again from want.Far, always with half
// of the blocks more than 4 GiB into the arena. Small batches are repeated, so that every report has enough rows for
// its mean to be steady.
func checkParity(t *testing.T, want expected) {
	t.Helper()
	length := len(want.Cases[0].Tokens)
	opts := rigOptions{rows: want.Rows, tokens: max(length, maxSequences*(maxSequences+blockTokens)), farBytes: 4 << 30}
	r := openRig(t, want.Checkpoint, opts)
	for _, c := range want.Cases {
		check := r.compare(want.Kind, c)
		for _, count := range []int{1, 6, 64, want.Rows} {
			r.taken = 0
			check.stepTo(max(count, 66), count, check.prefilled(0))
			check.report(fmt.Sprintf("batches of %d from position 0", count))
		}

		r.taken = 0
		readers := make([]*textReader, maxSequences)
		for i := range readers {
			readers[i] = check.prefilled(i)
		}
		check.step(1, readers...)
		check.report("64 sequences of 1 row")
		for range 11 {
			check.step(1, readers[maxSequences-6:]...)
		}
		check.report("6 sequences of 1 row")

		r.taken = 0
		far := check.prefilled(want.Far)
		check.cover(far, want.Far+want.Rows)
		for _, count := range []int{1, 6, 64, want.Rows} {
			// Other tokens go there first, as a rejected draft would, or the last round's would hide a missing store.
			check.advance(want.Rows, &textReader{text: make([]int32, length), length: want.Far, blocks: far.blocks})
			far.length = want.Far
			check.stepTo(want.Far+max(count, 66), count, far)
			check.report(fmt.Sprintf("batches of %d from position %d", count, want.Far))
		}
	}
}
