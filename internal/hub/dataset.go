package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mitchellh/go-homedir"
)

// usualData are the files that people mean when they name only a repository, the likeliest first.
var usualData = []string{"ShareGPT_V3_unfiltered_cleaned_split.json", "train.json", "train.jsonl"}

// ResolveDataset returns the file of a data set that is given as a path, as a Hugging Face name, or as NAME:FILE. A
// file that exists wins over a name, and the cache serves when the hub does not. Its revision is main.
func ResolveDataset(ctx context.Context, nameOrPath string, opts Options) (string, error) {
	path, err := homedir.Expand(nameOrPath)
	if err != nil {
		return "", err
	}
	name, file, _ := strings.Cut(nameOrPath, ":")
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return "", fmt.Errorf("%s is a folder: give the data set's JSON or JSON Lines file", path)
	case err == nil:
		return path, nil
	case !isRepoName(name) || !strings.Contains(name, "/") || isData(name) || file != "" && !isPlainPath(file):
		return "", fmt.Errorf("%w: give a file, or a Hugging Face data set as owner/name or owner/name:file", err)
	}
	if path, err = resolveDatasetName(ctx, name, file, opts); err != nil {
		return "", fmt.Errorf("data set %s: %w", nameOrPath, err)
	}
	return path, nil
}

func isData(name string) bool { return filepath.Ext(name) == ".json" || filepath.Ext(name) == ".jsonl" }

func resolveDatasetName(ctx context.Context, name, file string, opts Options) (string, error) {
	env, err := readSettings(opts.CacheDir)
	if err != nil {
		return "", err
	}
	folder := "datasets--" + strings.ReplaceAll(name, "/", "--")
	cache := repoCache{dir: filepath.Join(env.cacheDir, folder), locks: filepath.Join(env.cacheDir, ".locks", folder)}
	cached := cache.data(file)
	err = fmt.Errorf("%w: unset HF_HUB_OFFLINE to download it", ErrOffline)
	if !env.offline {
		fetch := newFetcher(env, "datasets/"+name, cache, opts.Progress, cached != "")
		fetch.client.api = fetch.client.repo
		defer fetch.progress.close()
		var path string
		if path, err = fetch.data(ctx, file); !errors.Is(err, ErrOffline) || ctx.Err() != nil {
			return path, err
		}
	}

	if cached == "" {
		return "", err
	}
	return cached, nil
}

// data returns the path of the cached file, or "".
func (c repoCache) data(file string) string {
	commit := c.commit("main")
	files, listed := c.readListing(commit)
	if !listed {
		files = listFolder(c.snapshot(commit))
	}
	file, _ = files.data(file) // without one there is nothing cached
	if path := filepath.Join(c.snapshot(commit), file); file != "" && hasSize(path, files[file].Size) {
		return path
	}
	return ""
}

func (f *fetcher) data(ctx context.Context, file string) (string, error) {
	commit, err := f.client.commit(ctx, "main")
	if err != nil {
		return "", err
	}
	files, err := f.listing(ctx, "main", commit)
	if err != nil {
		return "", err
	}
	if file, err = files.data(file); err != nil {
		return "", err
	}
	if err := f.files(ctx, commit, files, []string{file}); err != nil {
		return "", err
	}
	return filepath.Join(f.cache.snapshot(commit), file), f.cache.writeRef("main", commit)
}

// data picks the wanted file, or without a wish the usual or the only one.
func (l listing) data(wanted string) (string, error) {
	const shown = 10
	all := slices.DeleteFunc(slices.Sorted(maps.Keys(l)), func(name string) bool {
		return !isData(name) || !isPlainPath(name)
	})
	chosen := cmp.Or(l.among(wanted)...)
	if wanted == "" && len(all) == 1 {
		chosen = all[0]
	} else if wanted == "" {
		chosen = cmp.Or(l.among(usualData...)...)
	}
	switch {
	case chosen != "":
		return chosen, nil
	case len(all) == 0:
		return "", errors.New("it has no JSON or JSON Lines file: convert it to one, and give that")
	}
	return "", fmt.Errorf("add one of its files after a colon: %s", strings.Join(all[:min(len(all), shown)], ", "))
}
