package load

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"hunch/cmd/hunch/internal/bench/dataset"
)

// Server is any server of the OpenAI API.
type Server struct {
	Client *http.Client
	// URL has no path of the API. Endpoint is that of completions, or if Chat is set of chat completions.
	URL      *url.URL
	Endpoint string
	Chat     bool
	APIKey   string
	Model    string
	Sampling Sampling
	// Header is sent with every request, and Extra in each body. Both win over what would be there.
	Header http.Header
	Extra  map[string]json.RawMessage
	// KeepText fills in each reply's text.
	KeepText bool
	// Timeout bounds a whole request.
	Timeout time.Duration
}

// NewClient keeps a connection for every stream that has been open at once, so that no later request pays for one.
func NewClient(insecure bool) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.DisableCompression = 0, 1<<16, true
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: insecure}
	return &http.Client{Transport: transport}
}

const (
	maxEventBytes   = 16 << 20
	maxRefusalBytes = 300
	shortestSecret  = 7
)

// send returns a successful response.
func (s Server) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// llama.cpp's server closes a connection after a stream without saying so. This header, which is never sent, has
	// net/http try a new connection when a kept one turns out to be closed.
	request.Header["Idempotency-Key"] = nil
	if s.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+s.APIKey)
	}
	maps.Copy(request.Header, s.Header)
	request.Host = cmp.Or(s.Header.Get("Host"), request.Host)
	response, err := s.Client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which may hold a secret
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxEventBytes)) // the status is the news
	var refusal struct{ Error fault }
	_ = json.Unmarshal(text, &refusal) // any other text is shown as it is
	return nil, fmt.Errorf("status %d: %s", response.StatusCode, s.excerpt(cmp.Or(refusal.Error.message, string(text))))
}

// excerpt makes a server's words fit to keep: short, on one line, and without a secret that they may repeat.
func (s Server) excerpt(text string) string {
	password, _ := s.URL.User.Password()
	secrets := []string{s.APIKey, password, s.URL.RawQuery}
	for name := range s.Header {
		// Hiding a header's 1 or true would only garble the words.
		isPlain := func(word string) bool { return len(word) < shortestSecret }
		secrets = append(secrets, slices.DeleteFunc(strings.Fields(s.Header.Get(name)), isPlain)...)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' }), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxRefusalBytes)], "")
}

// fault is the API's error: an object with a message, or from some servers a string.
type fault struct{ message string }

func (f *fault) UnmarshalJSON(data []byte) error {
	var object struct{ Message string }
	if json.Unmarshal(data, &f.message) != nil {
		_ = json.Unmarshal(data, &object) // any other value is shown as it is
		f.message = cmp.Or(object.Message, string(data))
	}
	return nil
}

func (s Server) body(r dataset.Request) ([]byte, error) {
	body := map[string]any{
		"model": s.Model, "temperature": s.Sampling.Temperature,
		"stream": true, "stream_options": map[string]bool{"include_usage": true},
	}
	if s.Chat {
		body["messages"] = []map[string]string{{"role": "user", "content": r.Text}}
	} else {
		body["prompt"] = r.IDs
	}
	if r.MaxTokens > 0 {
		body["max_tokens"] = r.MaxTokens
	}
	if s.Sampling.TopP != nil {
		body["top_p"] = *s.Sampling.TopP
	}
	if s.Sampling.TopK != nil {
		body["top_k"] = *s.Sampling.TopK
	}
	if s.Sampling.IgnoreEOS {
		body["ignore_eos"] = true
	}
	for key, value := range s.Extra {
		body[key] = value
	}
	return json.Marshal(body)
}

// Complete is a Target.
func (s Server) Complete(ctx context.Context, r dataset.Request, tick func()) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	defer func() {
		// Equal failures are counted together, so they lose the port that tells them apart.
		if broken, ok := errors.AsType[*net.OpError](err); ok {
			err = broken.Err
		}
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("no end within --timeout %v", s.Timeout)
		}
	}()
	body, err := s.body(r)
	if err != nil {
		return reply, err
	}
	response, err := s.send(ctx, http.MethodPost, s.Endpoint, body)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	return s.read(response.Body, tick)
}
