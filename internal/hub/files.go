package hub

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
)

var (
	// settingFiles change a model's answers, so a copy that lacks one that the repository has is incomplete.
	settingFiles = []string{
		configFile, "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
	}
	// legacyFiles matter only to old checkpoints. Other programs may leave them out of a cache.
	legacyFiles = []string{"special_tokens_map.json", "quant_config.json"}

	commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)
	blobHash   = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// entry describes a file of a repository, in the form that the cache stores.
type entry struct {
	Size    int64  `json:"size"`
	GitHash string `json:"blob_id"`
	SHA256  string `json:"lfs_sha256,omitempty"`
	LFSSize int64  `json:"lfs_size,omitempty"`
	XetHash string `json:"xet_hash,omitempty"`
}

// hash names the file's blob: the SHA-256 of a large file, and git's object id of any other.
func (e entry) hash() string {
	if e.SHA256 != "" {
		return e.SHA256
	}
	return e.GitHash
}

// listing holds the files of one commit by path.
type listing map[string]entry

// among returns those of the names that the commit has.
func (l listing) among(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, ok := l[name]
		return !ok
	})
}

// weights picks the files that the checkpoint reader would, since repositories often hold the same weights in several
// forms. The index, if the commit has one, must be in the snapshot folder already.
func (l listing) weights(snapshot string) ([]string, error) {
	if _, ok := l[weightsFile]; ok {
		return []string{weightsFile}, nil
	}
	if _, ok := l[indexFile]; ok {
		return shards(filepath.Join(snapshot, indexFile))
	}
	return nil, fmt.Errorf("it has neither %s nor %s", weightsFile, indexFile)
}

func shards(indexPath string) ([]string, error) {
	data, err := os.ReadFile(indexPath)
	if err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("%s: %w", indexFile, err)
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no weight_map", indexFile)
	}
	for _, name := range names {
		if !isPlainPath(name) {
			return nil, fmt.Errorf("%s names %q, which is outside the repository", indexFile, name)
		}
	}
	return names, nil
}
