package checkpoint

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nlpodyssey/gopickle/types"
)

// torch.save writes a pickle that describes the tensors, and the storages that they are views of. Since PyTorch 1.6
// those are entries of an uncompressed zip archive. Before, they followed each other:
//
//	| magic | version | system | tensors | keys of the storages | count, elements | count, elements | …
const (
	zipMagic    = "PK\x03\x04"
	streamMagic = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
	countBytes  = 8
)

// extent is where a storage lies in the file.
type extent struct{ begin, end int }

// parseTorch reads the description. Its errors complete a sentence that begins with the file's name.
func (f *file) parseTorch() ([]Tensor, error) {
	locate := f.locateInStream
	if bytes.HasPrefix(f.data, []byte(zipMagic)) {
		locate = f.locateInArchive
	} else if !bytes.HasPrefix(f.data, []byte(streamMagic)) {
		return nil, errors.New("is not a file of torch.save")
	}
	views, extents, err := locate()
	if err != nil {
		return nil, err
	}
	tensors := make([]Tensor, 0, len(views))
	for _, name := range slices.Sorted(maps.Keys(views)) {
		t, err := f.resolve(name, views[name], extents[views[name].key])
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, t)
	}
	return tensors, nil
}

func (f *file) locateInArchive() (map[string]view, map[string]extent, error) {
	archive, err := zip.NewReader(bytes.NewReader(f.data), int64(len(f.data)))
	if err != nil {
		return nil, nil, fmt.Errorf("is truncated or damaged (%w)", err)
	}
	entries := map[string][]byte{}
	extents := map[string]extent{}
	for _, entry := range archive.File {
		begin, err := entry.DataOffset()
		switch size := entry.UncompressedSize64; {
		case entry.Method != zip.Store:
			return nil, nil, foreignError("has been compressed")
		case err != nil || begin > int64(len(f.data)) || size > uint64(int64(len(f.data))-begin):
			return nil, nil, fmt.Errorf("is damaged at %q", entry.Name)
		}
		at := extent{int(begin), int(begin) + int(entry.UncompressedSize64)}
		_, name, _ := strings.Cut(entry.Name, "/") // everything lies in one folder, named after the file
		if entries[name] = f.data[at.begin:at.end]; path.Dir(name) == "data" {
			extents[path.Base(name)] = at
		}
	}
	if string(entries["byteorder"]) == "big" {
		return nil, nil, foreignError("is big-endian")
	}
	value, err := unpickle(bytes.NewReader(entries["data.pkl"]))
	if err != nil {
		return nil, nil, err
	}
	views, err := stateDict(value)
	return views, extents, err
}

func (f *file) locateInStream() (views map[string]view, extents map[string]extent, err error) {
	r := bytes.NewReader(f.data)
	var pickles [5]any
	for i := range pickles {
		if pickles[i], err = unpickle(r); err != nil {
			return nil, nil, err
		}
	}
	if views, err = stateDict(pickles[3]); err != nil {
		return nil, nil, err
	}
	storages := map[string]storage{}
	for _, v := range views {
		storages[v.key] = v.storage
	}
	keys, ok := pickles[4].(*types.List)
	if !ok {
		return nil, nil, errors.New("has no list of its storages")
	}
	extents = map[string]extent{}
	at := len(f.data) - r.Len()
	for i := range *keys {
		key, _ := argument[string](*keys, i)
		s, known := storages[key]
		size, ok := byteSize(string(s.elementType), []int{s.elements})
		if !known || !ok {
			return nil, nil, errors.New("has a damaged list of its storages")
		}
		if at += countBytes; size > len(f.data)-at {
			return nil, nil, fmt.Errorf("is truncated to %d bytes", len(f.data))
		}
		extents[key] = extent{at, at + size}
		at += size
	}
	return views, extents, nil
}

// resolve finds a view's bytes. Only one that is not row-major, such as a transposed one, is copied.
func (f *file) resolve(name string, v view, in extent) (Tensor, error) {
	elementType := string(v.elementType)
	size, ok := byteSize(elementType, v.shape)
	width := elementBytes[elementType]
	if ok && size == 0 {
		return f.tensor(name, elementType, v.shape, in.begin, in.begin), nil
	}
	if !ok || size > in.end-in.begin || !v.fits((in.end-in.begin)/width) {
		return Tensor{}, fmt.Errorf("places tensor %s, of shape %v, outside its data", name, v.shape)
	}
	begin := in.begin + v.offset*width
	if v.rowMajor() {
		return f.tensor(name, elementType, v.shape, begin, begin+size), nil
	}
	t := f.tensor(name, elementType, v.shape, begin, in.end)
	t.Data = gather(make([]byte, 0, size), t.Data, width, v.shape, v.strides)
	return t, nil
}

// fits reports whether a view that is not empty lies within so many elements.
func (v view) fits(elements int) bool {
	if v.offset < 0 || v.offset >= elements || len(v.strides) != len(v.shape) {
		return false
	}
	room := elements - 1 - v.offset
	for axis, stride := range v.strides {
		steps := v.shape[axis] - 1
		if stride < 0 || steps > 0 && stride > room/steps {
			return false
		}
		room -= steps * stride
	}
	return true
}

func (v view) rowMajor() bool {
	want := 1
	for axis, n := range slices.Backward(v.shape) {
		if n > 1 && v.strides[axis] != want {
			return false
		}
		want *= n
	}
	return true
}

// gather appends the elements of a strided array in row-major order.
func gather(dst, src []byte, width int, shape, strides []int) []byte {
	if len(shape) == 0 {
		return append(dst, src[:width]...)
	}
	for i := range shape[0] {
		dst = gather(dst, src[i*strides[0]*width:], width, shape[1:], strides[1:])
	}
	return dst
}
