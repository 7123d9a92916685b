package hub

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mitchellh/go-homedir"
)

// settings is what the environment says, with the names and the precedence that huggingface_hub documents.
type settings struct {
	cacheDir string
	endpoint *url.URL
	token    string
	offline  bool
	// anonymous is set if the token, wherever it is, must not be sent.
	anonymous bool
	// How long the hub may stay silent, in a question about a repository and in a download.
	queryTimeout, downloadTimeout time.Duration
}

func readSettings(cacheDir string) (settings, error) {
	cacheHome := cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache")
	home := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cacheHome, "huggingface"))
	cacheDir = cmp.Or(cacheDir, os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"),
		filepath.Join(home, "hub"))
	expanded, err := homedir.Expand(cacheDir)
	if err != nil {
		return settings{}, fmt.Errorf("cannot locate the cache %s (%w): set HF_HOME to a full path", cacheDir, err)
	}
	address := strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "https" && endpoint.Scheme != "http") {
		return settings{}, fmt.Errorf("HF_ENDPOINT is %q: it must be an address like https://huggingface.co", address)
	}
	s := settings{
		cacheDir:        expanded,
		endpoint:        endpoint,
		offline:         isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		anonymous:       isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
		queryTimeout:    seconds("HF_HUB_ETAG_TIMEOUT", 10*time.Second),
		downloadTimeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30*time.Second),
	}
	if !s.anonymous {
		s.token = readToken(home)
	}
	return s, nil
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(value))
}

// readToken trims the token, because secrets that come from files often end in a newline.
func readToken(home string) string {
	for _, name := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if token := strings.TrimSpace(os.Getenv(name)); token != "" {
			return token
		}
	}
	path, err := homedir.Expand(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token")))
	if err != nil {
		return ""
	}
	token, _ := os.ReadFile(path) // Public models need none.
	return strings.TrimSpace(string(token))
}

func seconds(variable string, fallback time.Duration) time.Duration {
	if d, err := time.ParseDuration(os.Getenv(variable) + "s"); err == nil && d > 0 {
		return d
	}
	return fallback
}
