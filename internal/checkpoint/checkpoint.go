// Package checkpoint reads weights in the safetensors format or PyTorch's, single or sharded, by mapping them into
// memory.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// singleNames are the weight files of each format, the preferred one first. With indexSuffix they name its index.
var singleNames = []string{"model.safetensors", "pytorch_model.bin"}

const indexSuffix = ".index.json"

// Checkpoint is the tensors of one model folder.
type Checkpoint struct {
	files   []*file
	tensors map[string]Tensor
}

// Open maps the folder's weight file or, without one, the shards that its index names. It reads only headers.
func Open(dir string) (*Checkpoint, error) {
	names, index, err := listFiles(dir)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{tensors: map[string]Tensor{}}
	for _, name := range names {
		if err := c.add(filepath.Join(dir, name)); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(index)) {
		if _, ok := c.tensors[name]; !ok {
			err := fmt.Errorf("%s lacks tensor %s, which the index places there: download the model again",
				filepath.Join(dir, index[name]), name)
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// listFiles returns the names of the weight files and, if they are shards, the file of each tensor.
func listFiles(dir string) (names []string, index map[string]string, err error) {
	for _, name := range singleNames {
		// A link whose target is gone counts, so that it is reported and no other format takes its place.
		if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return []string{name}, nil, nil
		}
		path := filepath.Join(dir, name+indexSuffix)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return readIndex(path)
		}
	}
	if err := RefuseGGUF(dir); err != nil {
		return nil, nil, err
	}
	return nil, nil, fmt.Errorf("%s has neither %s, whole or in shards with an index: download the model's weights",
		dir, strings.Join(singleNames, " nor "))
}

// RefuseGGUF returns an error if the folder has a GGUF file. It explains why a folder lacks the usual ones.
func RefuseGGUF(dir string) error {
	entries, _ := os.ReadDir(dir) // the caller has an error of its own to fall back on
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".gguf" {
			return refuseGGUF(filepath.Join(dir, entry.Name()))
		}
	}
	return nil
}

func readIndex(path string) (names []string, index map[string]string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	var parsed struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &parsed); err != nil {
		return nil, nil, fmt.Errorf("%s is damaged (%w): download it again", path, err)
	}
	names = slices.Compact(slices.Sorted(maps.Values(parsed.WeightMap)))
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("%s has no weight_map: download it again", path)
	}
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, nil, fmt.Errorf("%s names %q: shards must lie in the model's folder", path, name)
		}
	}
	return names, parsed.WeightMap, nil
}

func (c *Checkpoint) add(path string) error {
	f, err := mapFile(path)
	if err != nil {
		return err
	}
	c.files = append(c.files, f)
	tensors, err := f.parse()
	if err != nil {
		return err
	}
	for _, t := range tensors {
		if other, ok := c.tensors[t.Name]; ok {
			return fmt.Errorf("tensor %s is in both %s and %s: download the model again", t.Name, other.Path(), path)
		}
		c.tensors[t.Name] = t
	}
	return nil
}

// Names lists the tensors in alphabetical order.
func (c *Checkpoint) Names() []string {
	return slices.Sorted(maps.Keys(c.tensors))
}

// Tensor finds a tensor without touching its data.
func (c *Checkpoint) Tensor(name string) (Tensor, bool) {
	t, ok := c.tensors[name]
	return t, ok
}

// Close unmaps the files. No tensor's Data may be used afterwards.
func (c *Checkpoint) Close() error {
	var err error
	for _, f := range c.files {
		err = errors.Join(err, f.unmap())
	}
	c.files, c.tensors = nil, nil
	return err
}
