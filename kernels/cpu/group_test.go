package cpu

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
)

// Package ranks holds the sums and the gathered logits against a whole model's.

// pair returns two ranks, and a buffer of each that holds its rank + 1.
func pair(t *testing.T) (ranks [2]device.Device, buffers [2]device.Buffer) {
	t.Helper()
	left, right := net.Pipe()
	for i, link := range []io.ReadWriteCloser{left, right} {
		d, err := Join(Options{Threads: 1}, Group{Rank: i, Size: 2, Links: []io.ReadWriteCloser{link}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = d.Close() })
		if buffers[i], err = d.Alloc(4); err != nil {
			t.Fatal(err)
		}
		d.Write(buffers[i], 0, slices.Repeat([]byte{byte(i + 1)}, 4))
		ranks[i] = d
	}
	return ranks, buffers
}

func TestRanksOutOfStepFail(t *testing.T) {
	ranks, buffers := pair(t)
	leader := make(chan error)
	go func() {
		ranks[0].Broadcast(buffers[0], 3)
		ranks[0].Broadcast(buffers[0], 4)
		leader <- ranks[0].Sync()
	}()

	got := make([]byte, 4)
	ranks[1].Broadcast(buffers[1], 3)
	if err := ranks[1].Read(got, buffers[1], 0); err != nil || !slices.Equal(got, []byte{1, 1, 1, 2}) {
		t.Errorf("a broadcast of 3 bytes left %v, with the error %v", got, err)
	}
	ranks[1].Broadcast(buffers[1], 2)
	if err := ranks[1].Sync(); err == nil || !strings.Contains(err.Error(), "another size") {
		t.Errorf("a broadcast of another size gives %v", err)
	}

	// Rank 0 now waits for a rank that has dropped its work.
	cause := errors.New("given up")
	if ranks[0].Abort(cause); !errors.Is(<-leader, cause) {
		t.Errorf("after an abort the error is %v", ranks[0].Sync())
	}
}
