package checkpoint

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A safetensors file is the length of its header, the header in JSON, and then the tensors' bytes.
const (
	lengthBytes    = 8
	maxHeaderBytes = 100_000_000 // the format's own limit
)

// elementBytes has the format's whole-byte types, so that a tensor nobody can use is still reported by its name.
var elementBytes = map[string]int{
	"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1, "F8_E8M0": 1,
	"U16": 2, "I16": 2, "F16": 2, "BF16": 2,
	"U32": 4, "I32": 4, "F32": 4,
	"U64": 8, "I64": 8, "F64": 8,
}

type file struct {
	path string
	data []byte
}

func mapFile(path string) (*file, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is missing: download the model again", path)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // read-only, and the mapping outlives it

	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() < lengthBytes {
		return nil, fmt.Errorf("%s is truncated to %d bytes: download it again", path, info.Size())
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s into memory: %w", path, err)
	}
	return &file{path: path, data: data}, nil
}

func (f *file) unmap() error {
	return unix.Munmap(f.data)
}

// release takes the pages that hold data[begin:end] out of the process. They stay in the page cache and return on
// the next read, so it does no harm to share one with a neighbour, or to fail.
func (f *file) release(begin, end int) {
	_ = unix.Madvise(f.data[begin-begin%os.Getpagesize():end], unix.MADV_DONTNEED)
}

// parse reads the header. Its errors complete a sentence that begins with the file's name.
func (f *file) parse() ([]Tensor, error) {
	length := binary.LittleEndian.Uint64(f.data)
	switch {
	case bytes.HasPrefix(f.data, []byte("version https://git-lfs")):
		return nil, errors.New("is a Git LFS pointer, not the weights")
	case length > maxHeaderBytes:
		return nil, errors.New("is not a safetensors file")
	case lengthBytes+int(length) > len(f.data):
		return nil, errors.New("is truncated inside its header")
	}
	start := lengthBytes + int(length)
	var header map[string]json.RawMessage
	if err := json.Unmarshal(f.data[lengthBytes:start], &header); err != nil {
		return nil, fmt.Errorf("has a damaged header (%w)", err)
	}
	delete(header, "__metadata__")

	tensors := make([]Tensor, 0, len(header))
	for _, name := range slices.Sorted(maps.Keys(header)) {
		t, err := f.parseTensor(name, header[name], start)
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, t)
	}
	return tensors, nil
}

// parseTensor checks one entry of the header, whose offsets count from start.
func (f *file) parseTensor(name string, text []byte, start int) (Tensor, error) {
	var entry struct {
		Type    string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets [2]int `json:"data_offsets"`
	}
	if err := json.Unmarshal(text, &entry); err != nil {
		return Tensor{}, fmt.Errorf("has a damaged entry for tensor %s (%w)", name, err)
	}
	size, ok := elementBytes[entry.Type]
	if !ok {
		return Tensor{}, fmt.Errorf("gives tensor %s the unknown type %q", name, entry.Type)
	}
	for _, n := range entry.Shape {
		if n < 0 || n > 0 && size > math.MaxInt/n {
			return Tensor{}, fmt.Errorf("gives tensor %s the impossible shape %v", name, entry.Shape)
		}
		size *= n
	}
	begin, end := entry.Offsets[0], entry.Offsets[1]
	if begin < 0 || end < begin || end-begin != size {
		return Tensor{}, fmt.Errorf("gives tensor %s, %s %v, the bytes from %d to %d",
			name, entry.Type, entry.Shape, begin, end)
	}
	if end > len(f.data)-start {
		return Tensor{}, fmt.Errorf("is truncated to %d bytes, before the end of tensor %s", len(f.data), name)
	}
	begin, end = start+begin, start+end
	return Tensor{
		Name: name, Type: entry.Type, Shape: entry.Shape, Data: f.data[begin:end:end],
		file: f, begin: begin, end: end,
	}, nil
}
