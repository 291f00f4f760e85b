package report

import (
	"context"
	"io"
	"sync"
	"time"
)

const (
	// stallLimit is how long one write may block before Flush stops waiting.
	stallLimit = 2 * time.Second
	// briefLimit is the longest that FlushBriefly waits for a slow reader.
	briefLimit = time.Second
	// maxBacklog caps the bytes held for a reader that does not read.
	maxBacklog = 16 << 20
	// chunk is small enough that a slow reader still shows progress.
	chunk = 4096
)

// sink writes in the background, so that a pipe that nobody reads, or a
// terminal under Ctrl-S, holds up no renewal and no clean-up. Its goroutine
// lives only while there is something to write.
type sink struct {
	w io.Writer

	mu      sync.Mutex
	queue   []string
	backlog int
	dropped int
	drained chan struct{} // closed when the goroutine ends; nil without one
	moved   time.Time     // when the present write began
}

func (s *sink) write(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog > maxBacklog {
		s.dropped++
		return
	}
	s.queue = append(s.queue, text)
	s.backlog += len(text)
	if s.drained == nil {
		s.drained, s.moved = make(chan struct{}), time.Now()
		go s.drain()
	}
}

func (s *sink) drain() {
	for text := s.next(); text != ""; text = s.next() {
		// Nobody is left to tell if this fails.
		_, _ = io.WriteString(s.w, text)
	}
}

// next returns the next piece to write. A message that fits a chunk stays
// whole, so that the command's own output cannot land in the middle of it.
func (s *sink) next() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		close(s.drained)
		s.queue, s.drained = nil, nil
		return ""
	}
	text := s.queue[0]
	if len(text) > chunk {
		text, s.queue[0] = text[:chunk], text[chunk:]
	} else {
		s.queue = s.queue[1:]
	}
	s.backlog -= len(text)
	s.moved = time.Now()
	return text
}

// flush waits until all is written, a write has been blocked for stallLimit, or
// ctx ends. It returns the number of messages dropped since the last flush.
func (s *sink) flush(ctx context.Context) (dropped int) {
	for rechecked := false; ; {
		s.mu.Lock()
		drained, left := s.drained, stallLimit-time.Since(s.moved)
		dropped, s.dropped = dropped+s.dropped, 0
		s.mu.Unlock()
		switch {
		case drained == nil || left <= 0 && rechecked:
			return dropped
		case left <= 0:
			// The time may have passed while the whole process was stopped.
			left, rechecked = 100*time.Millisecond, true
		default:
			rechecked = false
		}
		select {
		case <-drained:
		case <-ctx.Done():
			return dropped
		case <-time.After(left):
		}
	}
}
