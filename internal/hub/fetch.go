package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"sync"
)

const parallelDownloads = 4

// fetcher brings a revision of one repository into the cache.
type fetcher struct {
	client   *client
	cache    repoCache
	progress progress
}

// newFetcher takes the repository's path on the hub. hasCopy says that its user can do without an answer.
func newFetcher(env settings, repo string, cache repoCache, out io.Writer, hasCopy bool) *fetcher {
	c := &client{
		settings: env, repo: repo, api: "models/" + repo, progress: newProgress(out), longestWait: longestWait,
		http: &http.Client{Transport: authorizer{env.endpoint, env.token}},
	}
	if hasCopy {
		c.longestWait = longestWaitWithCopy
	}
	return &fetcher{client: c, cache: cache, progress: c.progress}
}

// snapshot returns the revision's folder. If the cache is up to date already, nothing has to be writable.
func (f *fetcher) snapshot(ctx context.Context, revision string, skipWeights bool) (string, error) {
	commit, err := f.client.commit(ctx, revision)
	if err != nil {
		return "", err
	}
	files, err := f.listing(ctx, revision, commit)
	if err != nil {
		return "", err
	}
	if _, ok := files[configFile]; !ok {
		return "", fmt.Errorf("%w: choose a checkpoint in transformers format", files.lacks(configFile))
	}
	if err := f.files(ctx, commit, files, files.small()); err != nil {
		return "", err
	}
	dir := f.cache.snapshot(commit)
	if !skipWeights {
		weights, err := files.weights(dir)
		if err != nil {
			return "", fmt.Errorf("%w: choose a repository with complete weights in safetensors format", err)
		}
		if err := f.files(ctx, commit, files, weights); err != nil {
			return "", err
		}
	} else if _, incomplete := f.cache.find(revision, false); incomplete == nil {
		return dir, nil
	}
	// The branch leaves a complete copy only for another, so that an interrupted update leaves a usable one.
	return dir, f.cache.writeRef(revision, commit)
}

func (f *fetcher) listing(ctx context.Context, revision, commit string) (listing, error) {
	if files, ok := f.cache.readListing(commit); ok {
		return files, nil
	}
	files, err := f.client.list(ctx, revision, commit)
	if err == nil && files.hasHashes() {
		_ = f.cache.writeListing(commit, files) // It only saves a request, and the cache may be read-only.
	}
	return files, err
}

// files fetches the named files, a few at a time, and stops at the first failure.
func (f *fetcher) files(ctx context.Context, commit string, files listing, names []string) error {
	for _, name := range names {
		if _, ok := files[name]; !ok {
			return fmt.Errorf("%s names %s, which the repository lacks", files.weightsEntry(), name)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var workers sync.WaitGroup
	slots := make(chan struct{}, parallelDownloads)
	for _, name := range names {
		slots <- struct{}{}
		workers.Go(func() {
			defer func() { <-slots }()
			if err := f.file(ctx, commit, name, files[name]); err != nil {
				cancel(fmt.Errorf("%s: %w", name, err))
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

func (f *fetcher) file(ctx context.Context, commit, name string, file entry) error {
	path := filepath.Join(f.cache.snapshot(commit), name)
	if hasSize(path, file.Size) || ctx.Err() != nil {
		return ctx.Err()
	}
	if !blobHash.MatchString(file.hash()) {
		return fmt.Errorf("the hub withholds its hash: %w", f.client.gated())
	}
	lock, err := lockFile(ctx, f.cache.lock(file.hash()), func() {
		f.progress.note("Waiting for another process that is downloading " + name)
	})
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if hasSize(path, file.Size) {
		return nil
	}
	if !hasSize(f.cache.blob(file.hash()), file.Size) {
		if err := f.download(ctx, commit, name, file); err != nil {
			return err
		}
	}
	return f.cache.link(path, file.hash())
}
