// Package mask replaces secrets in a stream of output.
package mask

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tflease/tflease/internal/leaf/redact"
)

const (
	// remembered is how many calls of Set stay in force. A command may print an
	// old generation's secret for a while, but a long run cannot keep them all.
	remembered = 16

	readSize = 64 << 10
)

// A Masker knows the secrets to replace. It is safe for concurrent use.
type Masker struct {
	mu      sync.Mutex
	sets    [][]string // oldest first
	current atomic.Pointer[matcher]
}

// New returns a Masker that knows no secret yet.
func New() *Masker {
	m := new(Masker)
	m.current.Store(newMatcher(nil))
	return m
}

// Set gives the secrets that the command has from now on, in every form. Those
// of the last few calls are still replaced too.
func (m *Masker) Set(texts []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sets = append(m.sets, texts); len(m.sets) > remembered {
		m.sets = slices.Delete(m.sets, 0, 1)
	}
	m.current.Store(newMatcher(slices.Concat(m.sets...)))
}

// Copy copies src to dst with each secret replaced, until src ends or either
// fails. It holds back only what may be the start of a secret, until more comes
// or src ends, so the result does not depend on how src is split into reads.
func (m *Masker) Copy(dst io.Writer, src io.Reader) error {
	var s stream
	for {
		s.text = slices.Grow(s.text, readSize)
		n, readErr := src.Read(s.text[len(s.text):cap(s.text)])
		s.text = s.text[:len(s.text)+n]
		if out := s.advance(m.current.Load(), readErr != nil); len(out) > 0 {
			if _, err := dst.Write(out); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// A stream is the state of one Copy.
type stream struct {
	text   []byte // read, and not yet decided
	hidden int    // how much of text the last placeholder already stands for
	out    []byte
}

// advance returns the output for as much of the text as is decided.
func (s *stream) advance(m *matcher, ended bool) []byte {
	spans, decided := m.find(s.text, ended)
	s.out = s.out[:0]
	done := s.hidden
	for _, secret := range spans {
		if secret.start >= done { // else it overlaps the last one, and extends it
			s.out = append(s.out, s.text[done:secret.start]...)
			s.out = append(s.out, redact.Placeholder...)
		}
		done = max(done, secret.end)
	}
	if done < decided {
		s.out = append(s.out, s.text[done:decided]...)
	}
	s.text, s.hidden = slices.Delete(s.text, 0, decided), max(done-decided, 0)
	return s.out
}
