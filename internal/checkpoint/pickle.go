package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
)

// A pickle is a program that builds an object by calling functions by name. Here those names stand only for the
// descriptions below, and any other stops the reading, so nothing in a file is ever executed.

// storage is an array of the file, which tensors are views of.
type storage struct {
	key         string
	elementType storageType
	elements    int
}

type storageType string

var storageTypes = map[string]storageType{
	"FloatStorage": "F32", "HalfStorage": "F16", "BFloat16Storage": "BF16", "DoubleStorage": "F64",
	"BoolStorage": "BOOL", "ByteStorage": "U8", "CharStorage": "I8",
	"ShortStorage": "I16", "IntStorage": "I32", "LongStorage": "I64",
}

// view is a tensor: its element at index i is the storage's element offset + Σ i[axis] × strides[axis].
type view struct {
	storage
	offset         int
	shape, strides []int
}

// foreignError is about a file that is sound, but holds more than tensors.
type foreignError string

func (e foreignError) Error() string { return string(e) }

var errMalformed = errors.New("a tensor's description is malformed")

// unpickle reads the next pickle, and no further. Its errors complete a sentence that begins with the file's name.
func unpickle(r *bytes.Reader) (value any, err error) {
	defer func() {
		// The library trusts what it reads, for instance that a key can be hashed.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil && !errors.As(err, new(foreignError)) {
			err = fmt.Errorf("is truncated or damaged in its list of tensors (%w)", err)
		}
	}()
	u := pickle.NewUnpickler(&boundedReader{Reader: r})
	u.FindClass, u.PersistentLoad = findClass, findStorage
	return u.Load()
}

// boundedReader stops a length that exceeds the input, because the library would allocate it before reading.
type boundedReader struct {
	*bytes.Reader
	opcode byte
}

// lengthBytesAfter has the opcodes that a length of more than one byte follows.
var lengthBytesAfter = map[byte]int{'B': 4, 'T': 4, 'X': 4, 0x8b: 4, 0x8d: 8, 0x8e: 8, 0x95: 8, 0x96: 8}

func (r *boundedReader) ReadByte() (_ byte, err error) {
	r.opcode, err = r.Reader.ReadByte()
	return r.opcode, err
}

func (r *boundedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	isLength := lengthBytesAfter[r.opcode] == len(p)
	r.opcode = 0
	var length [8]byte
	if copy(length[:], p); isLength && binary.LittleEndian.Uint64(length[:]) > uint64(r.Len()) {
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

type function func(args ...any) (any, error)

func (f function) Call(args ...any) (any, error) { return f(args...) }

func findClass(module, name string) (any, error) {
	if elementType, ok := storageTypes[name]; ok && module == "torch" {
		return elementType, nil
	}
	switch module + "." + name {
	case "torch._utils._rebuild_tensor_v2":
		return function(newView), nil
	case "torch._utils._rebuild_parameter":
		return function(func(args ...any) (any, error) { return argument[view](args, 0) }), nil
	}
	return nil, foreignError(fmt.Sprintf("needs the Python code %q, and Hunch runs none", module+"."+name))
}

// findStorage takes ("storage", type, key, device, elements), which older files follow with None.
func findStorage(id any) (any, error) {
	fields, ok := id.(*types.Tuple)
	if !ok || len(*fields) > 5 && (*fields)[5] != nil {
		return nil, errMalformed
	}
	var s storage
	var errs [3]error
	s.elementType, errs[0] = argument[storageType](*fields, 1)
	s.key, errs[1] = argument[string](*fields, 2)
	s.elements, errs[2] = argument[int](*fields, 4)
	return s, cmp.Or(errs[:]...)
}

// newView takes a storage, an offset, a shape and strides. What follows them concerns training.
func newView(args ...any) (any, error) {
	var v view
	var errs [4]error
	v.storage, errs[0] = argument[storage](args, 0)
	v.offset, errs[1] = argument[int](args, 1)
	v.shape, errs[2] = sizes(args, 2)
	v.strides, errs[3] = sizes(args, 3)
	return v, cmp.Or(errs[:]...)
}

func argument[T any](args []any, i int) (value T, err error) {
	if i < len(args) {
		if value, ok := args[i].(T); ok {
			return value, nil
		}
	}
	return value, errMalformed
}

func sizes(args []any, i int) ([]int, error) {
	tuple, err := argument[*types.Tuple](args, i)
	if err != nil {
		return nil, err
	}
	values := make([]int, len(*tuple))
	for i := range values {
		if values[i], err = argument[int](*tuple, i); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// stateDict returns the tensors of a pickled dictionary, by name.
func stateDict(value any) (map[string]view, error) {
	var entries types.Dict
	switch dict := value.(type) {
	case *types.Dict:
		entries = *dict
	case *types.OrderedDict:
		for _, entry := range dict.Map {
			entries.Set(entry.Key, entry.Value)
		}
	default:
		return nil, foreignError("holds no dictionary of tensors")
	}
	views := map[string]view{}
	for _, entry := range entries {
		name, named := entry.Key.(string)
		v, isTensor := entry.Value.(view)
		if !named || !isTensor {
			return nil, foreignError(fmt.Sprintf("has the entry %q, which is not a tensor", name))
		}
		views[name] = v
	}
	return views, nil
}
