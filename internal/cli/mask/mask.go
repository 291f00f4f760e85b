// Package mask replaces secrets in a stream of output.
package mask

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/tflease/tflease/internal/core/match"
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
	secrets match.Set
}

// New returns a Masker that knows no secret yet.
func New() *Masker { return new(Masker) }

// Set gives the secrets that the command has from now on, in every form. Those
// of the last few calls are still replaced too.
func (m *Masker) Set(texts []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, text := range texts {
		m.secrets.Add(text)
	}
	m.sets = append(m.sets, texts)
	if len(m.sets) > remembered {
		for _, text := range m.sets[0] {
			m.secrets.Remove(text)
		}
		m.sets = slices.Delete(m.sets, 0, 1)
	}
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
		if out := s.advance(m, readErr != nil); len(out) > 0 {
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
func (s *stream) advance(m *Masker, ended bool) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	decided := len(s.text)
	if !ended {
		decided = m.secrets.Undecided(s.text)
	}
	s.out, s.hidden = match.Replace(s.out[:0], s.text[:decided], m.secrets.In(s.text), redact.Placeholder, s.hidden)
	s.text = slices.Delete(s.text, 0, decided)
	return s.out
}
