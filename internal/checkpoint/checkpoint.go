// Package checkpoint reads safetensors checkpoints, single or sharded, by mapping them into memory.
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
)

const (
	singleName = "model.safetensors"
	indexName  = "model.safetensors.index.json"
)

// Checkpoint is the tensors of one model folder.
type Checkpoint struct {
	files   []*file
	tensors map[string]Tensor
}

// Open maps the folder's model.safetensors or, without one, the shards that its index names. It reads only headers.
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
			err := fmt.Errorf("%s lacks tensor %s, which %s places there: download the model again",
				filepath.Join(dir, index[name]), name, indexName)
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// listFiles returns the names of the weight files and, if they are shards, the file of each tensor.
func listFiles(dir string) (names []string, index map[string]string, err error) {
	if _, err := os.Stat(filepath.Join(dir, singleName)); !errors.Is(err, fs.ErrNotExist) {
		return []string{singleName}, nil, nil
	}
	path := filepath.Join(dir, indexName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%s has neither %s nor %s: use a checkpoint in the safetensors format",
			dir, singleName, indexName)
	} else if err != nil {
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
		return fmt.Errorf("%s %w: download it again", path, err)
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
