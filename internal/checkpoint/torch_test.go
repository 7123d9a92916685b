package checkpoint_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"hunch/internal/checkpoint"
)

const torchName = "pytorch_model.bin"

// fixture is a file that scripts/torch_files.py wrote.
func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustOpen(t *testing.T, files map[string]string) *checkpoint.Checkpoint {
	t.Helper()
	_, c, err := openFiles(t, files)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func TestTorchFilesHoldWhatSafetensorsHolds(t *testing.T) {
	same := mustOpen(t, map[string]string{"model.safetensors": fixture(t, "same"), torchName: "not read"})
	for form, files := range map[string]map[string]string{
		"archive":    {torchName: fixture(t, "archive")},
		"stream":     {torchName: fixture(t, "stream")},
		"protocol 4": {torchName: fixture(t, "protocol4")},
		"sharded":    {torchName + ".index.json": `{"weight_map":{"cube":"1.bin"}}`, "1.bin": fixture(t, "archive")},
	} {
		c := mustOpen(t, files)
		if !slices.Equal(c.Names(), same.Names()) || len(c.Names()) != 12 {
			t.Fatalf("%s has %q, want %q", form, c.Names(), same.Names())
		}
		for _, name := range c.Names() {
			got, _ := c.Tensor(name)
			want, _ := same.Tensor(name)
			got.Release()
			if got.Type != want.Type || !slices.Equal(got.Shape, want.Shape) || !bytes.Equal(got.Data, want.Data) {
				t.Errorf("%s: %s is %s %v %x, want %s %v %x",
					form, name, got.Type, got.Shape, got.Data, want.Type, want.Shape, want.Data)
			}
		}
	}
}

func TestTorchFilesThatCannotBeUsedAreNamed(t *testing.T) {
	archive, stream := fixture(t, "archive"), fixture(t, "stream")
	const shape, longer = "K\x03K\x04K\x05", "K\x04K\x04K\x05"
	for want, content := range map[string]string{
		`"argparse.Namespace", and Hunch runs none: convert`: fixture(t, "code"),
		`"model", which is not a tensor`:                     fixture(t, "nested"),
		"Git LFS pointer":                                    "version https://git-lfs.github.com/spec/v1\n",
		"not a file of torch.save":                           "<!DOCTYPE html>",
		"truncated or damaged (zip":                          archive[:len(archive)/2],
		"truncated to":                                       stream[:len(stream)-1],
		"truncated or damaged in its list":                   stream[:400],
		"places tensor cube, of shape [4 4 5], outside":      strings.ReplaceAll(stream, shape, longer),
		"unexpected EOF":                                     stream[:14] + "\x8e\x00\x00\x00\x00\x00\x10\x00\x00",
	} {
		_, _, err := openFiles(t, map[string]string{torchName: content})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), torchName) {
			t.Errorf("got error %v, want one with the file and %q", err, want)
		}
	}
}

// FuzzTorchFile holds that a file is either refused or has tensors of the size that they claim.
