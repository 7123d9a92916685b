package grammar

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
)

// Format is a grammar that has a name but has not been read, so that a cached one need not be. It has no methods,
// because package engine exports it.
type Format struct {
	key  key
	read func() (*Rule, error)
}

type key [sha256.Size]byte

// NewFormat defers read. The identity must have all that its result depends on, starting with the kind of format.
func NewFormat(read func() (*Rule, error), identity ...string) *Format {
	hash := sha256.New()
	for _, part := range identity {
		hash.Write(binary.AppendUvarint(nil, uint64(len(part))))
		_, _ = io.WriteString(hash, part)
	}
	return &Format{key: key(hash.Sum(nil)), read: read}
}

// Read makes a format's rule anew, for a format that contains it.
func Read(f *Format) (*Rule, error) { return f.read() }

// Identity stands for a format in the identity of one that contains it.
func Identity(f *Format) string { return string(f.key[:]) }
