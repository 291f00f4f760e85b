package report

import (
	"slices"
	"strings"
)

// maxRemembered is how many messages a history holds.
const maxRemembered = 200

// A history has the latest messages, as they would be printed.
type history struct {
	messages []string
	dropped  int
}

func (h *history) add(text string) {
	if len(h.messages) == maxRemembered {
		h.messages = slices.Delete(h.messages, 0, 1)
		h.dropped++
	}
	h.messages = append(h.messages, text)
}

// Remembered returns the latest warnings and errors, ready to print in either
// form, and the number of those before them. It needs Options.Remember.
func (r *Reporter) Remembered(asJSON bool) (log string, dropped int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushRepeats()
	h := r.pastText
	if asJSON {
		h = r.pastJSON
	}
	return strings.Join(h.messages, ""), h.dropped
}

// Replay writes what another Reporter has Remembered.
func (r *Reporter) Replay(log string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if log != "" {
		r.out.write(log)
	}
}
