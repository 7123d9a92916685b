package hub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = weightsFile + indexSuffix
	torchFile   = "pytorch_model.bin"
	indexSuffix = ".index.json"
)

var (
	// settingFiles change a model's answers, so a copy that lacks one that the repository has is incomplete.
	settingFiles = []string{
		configFile, "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
	}
	// rareFiles matter to few checkpoints. Other programs and earlier releases may leave them out of a cache.
	rareFiles = []string{
		"special_tokens_map.json", "quant_config.json", "quantize_config.json", "hf_quant_config.json",
		"additional_chat_templates/tool_use.jinja",
	}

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

// settings returns the commit's settingFiles, and what stands in for a tokenizer.json that it lacks.
func (l listing) settings() []string {
	if _, ok := l["tokenizer.json"]; ok {
		return l.among(settingFiles...)
	}
	return append(l.among(settingFiles...), l.among("vocab.json", "merges.txt", "added_tokens.json")...)
}

// weightsEntry is the weight file or the index that the checkpoint reader would take, since repositories often hold
// the same weights in several forms. It is "" if there is none.
func (l listing) weightsEntry() string {
	return cmp.Or(l.among(weightsFile, indexFile, torchFile, torchFile+indexSuffix)...)
}

// small returns all that is needed besides the weights.
func (l listing) small() []string {
	names := append(l.settings(), l.among(rareFiles...)...)
	if name := l.weightsEntry(); strings.HasSuffix(name, indexSuffix) {
		names = append(names, name)
	}
	return names
}

// weights lists the weight files. The index, if the commit has one, must be in the snapshot folder already.
func (l listing) weights(snapshot string) ([]string, error) {
	switch name := l.weightsEntry(); {
	case name == "":
		return nil, l.lacks(weightsFile + " or " + torchFile)
	case strings.HasSuffix(name, indexSuffix):
		return shards(filepath.Join(snapshot, name))
	default:
		return []string{name}, nil
	}
}

// lacks says that the commit has no such file, and the likeliest reason.
func (l listing) lacks(what string) error {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if filepath.Ext(name) == ".gguf" {
			return fmt.Errorf("the repository has no %s, and GGUF files such as %s are not supported", what, name)
		}
	}
	return fmt.Errorf("the repository has no %s", what)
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
		return nil, fmt.Errorf("%s: %w", filepath.Base(indexPath), err)
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no weight_map", filepath.Base(indexPath))
	}
	for _, name := range names {
		if !isPlainPath(name) {
			return nil, fmt.Errorf("%s names %q, which is outside the repository", filepath.Base(indexPath), name)
		}
	}
	return names, nil
}
