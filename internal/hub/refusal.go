package hub

import (
	"fmt"
	"net/http"
)

// refusal explains a failed response. Everything that may pass by itself wraps ErrOffline.
func (c *client) refusal(resp *http.Response) error {
	code, status := resp.Header.Get("X-Error-Code"), resp.StatusCode
	switch {
	case code == "GatedRepo":
		return c.gated()
	case code == "RevisionNotFound":
		return fmt.Errorf("%w: the repository has no such branch, tag or commit", ErrNotFound)
	case code == "EntryNotFound":
		return fmt.Errorf("%w on %s", ErrNotFound, c.endpoint.Host)
	case code == "RepoNotFound", status == http.StatusNotFound, status == http.StatusUnauthorized && c.token == "":
		// The hub does not tell strangers whether a repository is missing or private.
		return fmt.Errorf("%w, neither as a folder nor on %s: check the name; if the repository is private, %s",
			ErrNotFound, c.endpoint.Host, c.tokenAdvice())
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: %s answered %s: %s", ErrDenied, resp.Request.URL.Host, resp.Status, c.tokenAdvice())
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return busyError{resp.Request.URL.Host, resp.Status, askedWait(resp.Header)}
	}
	return fmt.Errorf("%s answered %s", resp.Request.URL.Host, resp.Status)
}

func (c *client) gated() error {
	return fmt.Errorf("%w: the repository is gated: ask for access at %s/%s, and %s",
		ErrDenied, c.endpoint.Redacted(), c.repo, c.tokenAdvice())
}

func (c *client) tokenAdvice() string {
	if c.anonymous {
		return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps any token from being sent"
	} else if c.token == "" {
		return "set HF_TOKEN to a token that may read it"
	}
	return "check that your token (HF_TOKEN, or the saved login) is valid and may read it"
}
