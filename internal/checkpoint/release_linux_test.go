package checkpoint_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

// residentKiB is how much of a mapped file the kernel counts against this process.
func residentKiB(t *testing.T, path string) (kib int) {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	_, mapping, _ := strings.Cut(string(maps), path)
	_, field, _ := strings.Cut(mapping, "\nRss:")
	if _, err := fmt.Sscan(field, &kib); err != nil {
		t.Fatalf("no resident size for %s: %v", path, err)
	}
	return kib
}

func TestReleaseGivesPagesBack(t *testing.T) {
	const kib = 4096
	data := bytes.Repeat([]byte{7}, kib<<10)
	stored := modeltest.Tensor{Type: "U8", Shape: []int{len(data)}, Data: data}
	tensor, _ := open(t, map[string]modeltest.Tensor{"w": stored}, 1).Tensor("w")
	for range 2 {
		if !bytes.Equal(tensor.Data, data) {
			t.Fatal("the data changed")
		}
		read := residentKiB(t, tensor.Path())
		tensor.Release()
		if released := residentKiB(t, tensor.Path()); read < kib || released > kib/16 {
			t.Errorf("%d KiB are resident after reading and %d after releasing", read, released)
		}
	}
}
