package engine

import (
	"io"
	"sync"
	"time"
)

// Stream is the output of one request, for one reader. The engine never waits for that reader: what it has not yet
// taken is joined into one [Delta].
type Stream struct {
	ready chan struct{} // holds a signal if there may be something to take

	mu     sync.Mutex
	tokens []int32
	text   []byte
	steps  []Step
	finish FinishReason
	usage  Usage
	end    error // io.EOF or the failure, once nothing more will come
	began  time.Time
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
	if s.finish != "" {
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
	if s.began.IsZero() {
		s.began = time.Now()
	}
}

func (s *Stream) ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end != nil
}

func (s *Stream) take() (Delta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tokens) == 0 {
		return Delta{}, s.end
	}
	delta := Delta{Tokens: s.tokens, Text: string(s.text), Finish: s.finish, Usage: s.usage, Steps: s.steps}
	s.tokens, s.text, s.steps = nil, s.text[:0], nil
	return delta, nil
}

// send adds at least one token, and copies what it is given.
func (s *Stream) send(tokens []int32, text []byte, steps []Step, finish FinishReason, usage Usage) {
	s.mu.Lock()
	s.tokens = append(s.tokens, tokens...)
	s.text = append(s.text, text...)
	s.steps = append(s.steps, steps...)
	s.finish, s.usage = finish, usage
	if finish != "" {
		s.end = io.EOF
	}
	s.mu.Unlock()
	signal(s.ready)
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
