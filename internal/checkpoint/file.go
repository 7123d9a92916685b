package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// smallestFile is room for the number that each format begins with.
const smallestFile = 8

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
	if info.Size() < smallestFile {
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

// parse lists the file's tensors. Its errors say what is wrong and what to do, and begin with the file's name.
func (f *file) parse() ([]Tensor, error) {
	parse := f.parseSafetensors
	switch {
	case bytes.HasPrefix(f.data, []byte("version https://git-lfs")):
		return nil, fmt.Errorf("%s is a Git LFS pointer, not the weights: run `git lfs pull` in its folder", f.path)
	case bytes.HasPrefix(f.data, []byte("GGUF")):
		return nil, refuseGGUF(f.path)
	case filepath.Ext(f.path) == ".bin":
		parse = f.parseTorch
	}
	tensors, err := parse()
	if errors.As(err, new(foreignError)) {
		return nil, fmt.Errorf("%s %w: convert it to safetensors", f.path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w: download it again", f.path, err)
	}
	return tensors, nil
}

func refuseGGUF(path string) error {
	return fmt.Errorf("%s is a GGUF file, which is not supported: use the model's safetensors checkpoint, "+
		"or one in AWQ or GPTQ", path)
}

// byteSize is the size of a tensor, unless its shape is negative or overflows.
func byteSize(elementType string, shape []int) (size int, ok bool) {
	size = elementBytes[elementType]
	for _, n := range shape {
		if n < 0 || n > 0 && size > math.MaxInt/n {
			return 0, false
		}
		size *= n
	}
	return size, true
}

// tensor is the one that lies in data[begin:end].
func (f *file) tensor(name, elementType string, shape []int, begin, end int) Tensor {
	return Tensor{
		Name: name, Type: elementType, Shape: shape, Data: f.data[begin:end:end], file: f, begin: begin, end: end,
	}
}
