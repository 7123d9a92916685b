package checkpoint_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hunch/internal/checkpoint"
	"hunch/internal/model/modeltest"
)

var sample = map[string]modeltest.Tensor{
	"cube":   {Type: "U8", Shape: []int{2, 4, 2}, Data: []byte("abcdefghijklmnop")},
	"empty":  {Type: "F32", Shape: []int{0, 4}},
	"matrix": {Type: "F16", Shape: []int{2, 2}, Data: []byte("aAbBcCdD")},
	"scalar": {Type: "I32", Shape: []int{}, Data: []byte("word")},
}

func open(t *testing.T, tensors map[string]modeltest.Tensor, shards int) *checkpoint.Checkpoint {
	t.Helper()
	dir := t.TempDir()
	modeltest.WriteTensors(t, dir, tensors, shards)
	c, err := checkpoint.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func TestOpenReadsSingleAndShardedFiles(t *testing.T) {
	for _, shards := range []int{1, 3} {
		c := open(t, sample, shards)
		if got := c.Names(); !slices.Equal(got, []string{"cube", "empty", "matrix", "scalar"}) {
			t.Errorf("%d shards hold %q", shards, got)
		}
		for name, want := range sample {
			got, _ := c.Tensor(name)
			got.Release()
			if got.Type != want.Type || !slices.Equal(got.Shape, want.Shape) || !bytes.Equal(got.Data, want.Data) {
				t.Errorf("%d shards: %s is %s %v %q", shards, name, got.Type, got.Shape, got.Data)
			}
		}
	}
}

func TestSlice(t *testing.T) {
	c := open(t, sample, 1)
	for _, want := range []struct {
		tensor           string
		axis, rank, size int
		shape            []int // nil if refused
		data             string
	}{
		{"cube", 1, 0, 1, []int{2, 4, 2}, "abcdefghijklmnop"},
		{"cube", 0, 1, 2, []int{1, 4, 2}, "ijklmnop"},
		{"cube", 1, 2, 4, []int{2, 1, 2}, "efmn"},
		{"cube", 2, 1, 2, []int{2, 4, 1}, "bdfhjlnp"},
		{"matrix", 1, 1, 2, []int{2, 1}, "bBdD"},
		{"empty", 1, 1, 2, []int{0, 2}, ""},
		{"cube", 1, 0, 3, nil, ""},
		{"cube", 1, 2, 2, nil, ""},
		{"cube", 1, 0, 0, nil, ""},
		{"scalar", 0, 0, 1, nil, ""},
	} {
		whole, _ := c.Tensor(want.tensor)
		got, err := whole.Slice(want.axis, checkpoint.Shard{Rank: want.rank, Size: want.size})
		if (err != nil) != (want.shape == nil) || !slices.Equal(got.Shape, want.shape) ||
			string(got.Data) != want.data {
			t.Errorf("got %v %q and error %v, want %+v", got.Shape, got.Data, err, want)
		}
	}
}

func withHeader(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func withTensor(dtype, shape, offsets, data string) string {
	return withHeader(`{"w":{"dtype":"`+dtype+`","shape":`+shape+`,"data_offsets":`+offsets+`}}`, data)
}

func openFiles(t *testing.T, files map[string]string) (dir string, c *checkpoint.Checkpoint, err error) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err = checkpoint.Open(dir)
	return dir, c, err
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	const single, index = "model.safetensors", "model.safetensors.index.json"
	good := withTensor("F16", "[2]", "[0,4]", "1234")
	for want, files := range map[string]map[string]string{
		"has neither":                {"model.pt": "PK"},
		"q4.gguf is a GGUF file":     {"q4.gguf": "GGUF"},
		"safetensors is a GGUF file": {single: "GGUF\x03\x00\x00\x00"},
		"truncated to 0 bytes":       {single: ""},
		"Git LFS pointer":            {single: "version https://git-lfs.github.com/spec/v1\n"},
		"not a safetensors file":     {single: "<!DOCTYPE html>"},
		"inside its header":          {single: good[:20]},
		"before the end of tensor w": {single: good[:len(good)-1]},
		"damaged header":             {single: withHeader("[]", "")},
		"damaged entry for tensor w": {single: withTensor("F16", "2", "[0,4]", "1234")},
		`unknown type "F7"`:          {single: withTensor("F7", "[2]", "[0,4]", "1234")},
		"impossible shape [-2 -1]":   {single: withTensor("F16", "[-2,-1]", "[0,4]", "1234")},
		"impossible shape [42949":    {single: withTensor("F16", "[4294967296,4294967296]", "[0,0]", "")},
		"bytes from 0 to 2":          {single: withTensor("F16", "[2]", "[0,2]", "1234")},
		"bytes from -2 to 2":         {single: withTensor("F16", "[2]", "[-2,2]", "1234")},
		"index.json is damaged":      {index: "{"},
		"no weight_map":              {index: "{}"},
		"b is missing":               {index: `{"weight_map":{"w":"a","x":"b"}}`, "a": good},
		"a lacks tensor x":           {index: `{"weight_map":{"w":"a","x":"a"}}`, "a": good},
		"tensor w is in both":        {index: `{"weight_map":{"w":"a","x":"b"}}`, "a": good, "b": good},
		"in the model's folder":      {index: `{"weight_map":{"w":"../a"}}`},
	} {
		dir, _, err := openFiles(t, files)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("got error %v, want one with the path and %q", err, want)
		}
	}
}
