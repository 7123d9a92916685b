package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
)

// download writes a file's blob, going on from what an earlier attempt left. The caller holds the blob's lock. A blob
// gets its name only when its hash is right and its bytes are on disk.
func (f *fetcher) download(ctx context.Context, commit, name string, file entry) (err error) {
	defer func() { err = explainFullDisk(err) }()
	blob := f.cache.blob(file.hash())
	part, err := openPartial(blob+".incomplete", file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, part.file.Close()) }()
	part.meter = f.progress.start(name, part.size, file.Size)
	defer func() { part.meter.finish(err == nil) }()

	// What was there before may be the damaged part, so a resumed download gets a second try from the start.
	for resumed := part.size > 0; ; resumed = false {
		if err := f.complete(ctx, commit, name, part); err != nil {
			return err
		}
		got := hex.EncodeToString(part.digest.Sum(nil))
		if got == file.hash() {
			break
		}
		if err := part.restart(); err != nil {
			return err
		}
		if !resumed {
			return fmt.Errorf("%w: its hash is %s, not %s: try again, and check HF_ENDPOINT and any proxy",
				ErrCorrupt, got, file.hash())
		}
	}
	if err := part.file.Sync(); err != nil {
		return err
	}
	return os.Rename(part.file.Name(), blob)
}

func explainFullDisk(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w: make room and the download will go on, or set HF_HOME to a larger disk", err)
	}
	return err
}

// complete asks for the rest of a file for as long as that gets further.
func (f *fetcher) complete(ctx context.Context, commit, name string, part *partial) error {
	furthest, stalls := part.size, 0
	for part.size < part.want.Size {
		err := f.receive(ctx, commit, name, part)
		if part.size > furthest {
			furthest, stalls = part.size, 0
		} else {
			stalls++
		}
		if err == nil {
			break
		}
		if err := f.client.pause(ctx, err, stalls); err != nil {
			return err
		}
	}
	return nil
}

func (f *fetcher) receive(ctx context.Context, commit, name string, part *partial) error {
	resp, err := f.client.open(ctx, commit, name, part.size)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusPartialContent && part.size > 0 {
		if err := part.restart(); err != nil {
			return err
		}
	}
	_, err = io.CopyN(part, resp.Body, part.want.Size-part.size)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: the download ended after %d of %d bytes", ErrOffline, part.size, part.want.Size)
	}
	return err
}

// partial is a blob being written. The digest always covers its first size bytes.
type partial struct {
	want   entry
	file   *os.File
	size   int64
	digest hash.Hash
	meter  meter
}

func openPartial(path string, want entry) (*partial, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	p := &partial{want: want, file: file, digest: newDigest(want)}
	if p.size, err = io.Copy(p.digest, file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return p, nil
}

func newDigest(file entry) hash.Hash {
	if file.SHA256 != "" {
		return sha256.New()
	}
	digest := sha1.New()
	_, _ = fmt.Fprintf(digest, "blob %d\x00", file.Size) // Git hashes this header with the contents.
	return digest
}

func (p *partial) Write(data []byte) (int, error) {
	n, err := p.file.WriteAt(data, p.size)
	p.digest.Write(data[:n])
	p.size += int64(n)
	p.meter.set(p.size)
	return n, err
}

func (p *partial) restart() error {
	p.size, p.digest = 0, newDigest(p.want)
	return p.file.Truncate(0)
}
