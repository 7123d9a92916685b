package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const (
	maxAnswerBytes  = 64 << 20
	maxListingPages = 1000
)

var nextPage = regexp.MustCompile(`<([^>]+)>\s*;\s*rel="?next"?`)

// client speaks to the hub about one repository.
type client struct {
	settings
	// repo is the path of its files and pages, and api that of its descriptions.
	repo, api string
	http      *http.Client
	progress  progress
	// longestWait is the most that it waits at a time for a busy server.
	longestWait time.Duration
}

// authorizer adds the token hop by hop, and only for the hub's own scheme, host and port. The redirect rule of
// net/http would also hand it to subdomains and other ports, and the hub's storage is on such hosts.
type authorizer struct {
	hub   *url.URL
	token string
}

func (a authorizer) RoundTrip(req *http.Request) (*http.Response, error) {
	if a.token != "" && req.URL.Scheme == a.hub.Scheme && strings.EqualFold(req.URL.Host, a.hub.Host) {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+a.token)
	}
	return http.DefaultTransport.RoundTrip(req)
}

// commit returns the commit that a revision stands for now.
func (c *client) commit(ctx context.Context, revision string) (string, error) {
	if commitHash.MatchString(revision) {
		return revision, nil
	}
	var info struct {
		SHA string `json:"sha"`
	}
	address := fmt.Sprintf("%s/api/%s/revision/%s", c.endpoint, c.api, url.PathEscape(revision))
	if _, err := c.query(ctx, address, &info); err != nil {
		return "", fmt.Errorf("revision %s: %w", revision, err)
	}
	if !commitHash.MatchString(info.SHA) {
		return "", fmt.Errorf("%s names no commit for revision %s: check HF_ENDPOINT", c.endpoint.Host, revision)
	}
	return info.SHA, nil
}

// list returns all files of the commit that a revision stood for. Some mirrors list only branches, and such a listing
// is the commit's only if the branch is still there afterwards.
func (c *client) list(ctx context.Context, revision, commit string) (listing, error) {
	files, err := c.tree(ctx, commit)
	if !errors.Is(err, ErrNotFound) {
		return files, err
	}
	if revision == commit {
		return nil, fmt.Errorf("commit %s: %w; on a mirror that lists no commits, name a branch", commit, err)
	}
	if files, err = c.tree(ctx, revision); err != nil {
		return nil, err
	}
	tip, err := c.commit(ctx, revision)
	if err != nil {
		return nil, err
	}
	if tip != commit {
		return nil, fmt.Errorf("%w: %s moved while its files were listed: try again", ErrOffline, revision)
	}
	return files, nil
}

func (c *client) tree(ctx context.Context, revision string) (listing, error) {
	files := listing{}
	address := fmt.Sprintf("%s/api/%s/tree/%s?recursive=true&expand=false", c.endpoint, c.api, url.PathEscape(revision))
	for range maxListingPages {
		var page []struct {
			Type, Path, OID, XetHash string
			Size                     int64
			LFS                      struct {
				OID  string
				Size int64
			}
		}
		next, err := c.query(ctx, address, &page)
		if err != nil {
			return nil, fmt.Errorf("listing its files: %w", err)
		}
		for _, f := range page {
			if f.Type == "file" {
				files[f.Path] = entry{
					Size: f.Size, GitHash: f.OID, SHA256: f.LFS.OID, LFSSize: f.LFS.Size, XetHash: f.XetHash,
				}
			}
		}
		if next == "" {
			return files, nil
		}
		address = next
	}
	return nil, fmt.Errorf("its list of files has more than %d pages", maxListingPages)
}

// query decodes one JSON answer and returns the address of the next page, if there is one.
func (c *client) query(ctx context.Context, address string, answer any) (next string, err error) {
	resp, err := c.get(ctx, address, 0, c.queryTimeout)
	// A hub that cannot be reached at all is not asked again: the cause is rarely one that passes.
	for stalls := 0; errors.As(err, new(busyError)); stalls++ {
		if err := c.pause(ctx, err, stalls); err != nil {
			return "", err
		}
		resp, err = c.get(ctx, address, 0, c.queryTimeout)
	}
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return "", err
	}
	if err := json.Unmarshal(data, answer); err != nil {
		return "", fmt.Errorf("%s does not answer like a model hub (%w): check HF_ENDPOINT", c.endpoint.Host, err)
	}
	if link := nextPage.FindStringSubmatch(resp.Header.Get("Link")); link != nil {
		page, err := resp.Request.URL.Parse(link[1])
		if err != nil {
			return "", err
		}
		next = page.String()
	}
	return next, nil
}

// open starts a file's download at an offset. A server that ignores the offset answers 200 instead of 206.
func (c *client) open(ctx context.Context, commit, name string, offset int64) (*http.Response, error) {
	address := fmt.Sprintf("%s/%s/resolve/%s/%s", c.endpoint, c.repo, commit, (&url.URL{Path: name}).EscapedPath())
	return c.get(ctx, address, offset, c.downloadTimeout)
}

// get returns a successful response. It fails, also while the body is read, once the server is silent for patience.
func (c *client) get(
	ctx context.Context, address string, offset int64, patience time.Duration,
) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watch := &watchedBody{cancel: cancel, patience: patience}
	watch.timer = time.AfterFunc(patience, func() { cancel(fmt.Errorf("no answer for %s", patience)) })
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		watch.stop()
		return nil, err
	}
	req.Header.Set("User-Agent", "hunch")
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := c.http.Do(req)
	if err != nil {
		watch.stop()
		// The address is left out: after a redirect it carries a signature.
		return nil, fmt.Errorf("%w: cannot reach %s (%w)", ErrOffline, c.endpoint.Host, cmp.Or(errors.Unwrap(err), err))
	}
	watch.body, resp.Body = resp.Body, watch
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		_ = resp.Body.Close()
		return nil, c.refusal(resp)
	}
	return resp, nil
}

// watchedBody cancels its request when the server falls silent. A deadline would not do: downloads take hours.
type watchedBody struct {
	body     io.ReadCloser
	timer    *time.Timer
	patience time.Duration
	cancel   context.CancelCauseFunc
}

func (w *watchedBody) Read(p []byte) (int, error) {
	w.timer.Reset(w.patience)
	n, err := w.body.Read(p)
	w.timer.Stop() // A slow disk is not the server's silence.
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: the connection broke (%w)", ErrOffline, err)
	}
	return n, err
}

func (w *watchedBody) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *watchedBody) stop() {
	w.timer.Stop()
	w.cancel(nil)
}
