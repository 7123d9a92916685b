package engine

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// Stream is the output of one request, for one reader. The engine never waits for that reader: what it has not yet
// taken is joined into one [Delta].
type Stream struct {
	ready chan struct{} // holds a signal if there may be something to take

	mu sync.Mutex
	// pending and text have yet to be taken.
	pending Delta
	text    []byte
	end     error // io.EOF or the failure, once nothing more will come
	began   time.Time
}

func newStream() *Stream {
	return &Stream{ready: make(chan struct{}, 1)}
}

// Next waits for more output. After the delta that has a Finish it returns [io.EOF]. If the request was cancelled or
// failed, it returns the output up to then and next the cause: the context's error, [ErrClosed], or another.
func (s *Stream) Next() (Delta, error) {
	for {
		if delta, err := s.take(); len(delta.Tokens) > 0 || err != nil {
			return delta, err
		}
		<-s.ready
	}
}

// Collect waits for the end, and returns everything that Next has not as one delta, even beside an error.
func (s *Stream) Collect() (Delta, error) {
	for !s.ended() {
		<-s.ready
	}
	delta, _ := s.take()
	if errors.Is(s.end, io.EOF) {
		return delta, nil
	}
	return delta, s.end
}

// Scheduled is when the request left the queue for its first step. It is zero until then.
func (s *Stream) Scheduled() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.began
}

func (s *Stream) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.began = time.Now()
}

func (s *Stream) ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end != nil
}

func (s *Stream) take() (Delta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending.Tokens) == 0 {
		return Delta{}, s.end
	}
	delta := s.pending
	delta.Text = string(s.text)
	s.pending, s.text = Delta{}, s.text[:0]
	return delta, nil
}

// send adds at least one token, unless the stream has ended, and copies the slices that it is given but for the
// prompt's log-probabilities.
func (s *Stream) send(text []byte, d Delta) {
	defer signal(s.ready)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.end != nil {
		return
	}
	p := &s.pending
	s.text, p.Tokens, p.Steps = append(s.text, text...), append(p.Tokens, d.Tokens...), append(p.Steps, d.Steps...)
	p.Logprobs, p.Finish, p.Usage = append(p.Logprobs, d.Logprobs...), d.Finish, d.Usage
	if d.PromptLogprobs != nil {
		p.PromptLogprobs = slices.Clip(d.PromptLogprobs)
	}
	if d.Finish != "" {
		s.end = io.EOF
	}
}

// fail ends the stream, unless it has ended.
func (s *Stream) fail(err error) {
	s.mu.Lock()
	if s.end == nil {
		s.end = err
	}
	s.mu.Unlock()
	signal(s.ready)
}
