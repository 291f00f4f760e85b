// Package report writes tflease's own output: progress, trouble with leases and
// diagnostics, as text or as one JSON object a line. It escapes all that users
// and providers wrote, and only Flush ever waits for the reader.
package report

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

// Options choose the form of the output.
type Options struct {
	JSON       bool
	Quiet      bool // only warnings and errors
	Terminal   bool
	Color      bool
	Timestamps bool // before each message of text
	Remember   bool // the warnings and errors, for Remembered
}

// Sources are the files that diagnostics may quote, by name.
type Sources = map[string]*hcl.File

// Reporter writes the output of one invocation. It is safe for concurrent use.
type Reporter struct {
	opts    Options
	palette palette
	out     sink

	mu       sync.Mutex
	running  bool // the command has the terminal
	finished bool
	blocks   map[addrs.ConfigResource]*block
	calls    map[callKey]*call
	failing  map[failure]bool
	warned   map[addrs.AbsResourceInstance]string // what its last renewal warned of
	repeats  map[repeatKey]*repeat

	unanswered map[addrs.AbsResourceInstance]bool // its Open is under way

	pastText, pastJSON history
}

// New returns a Reporter that writes to w. Call Finish afterwards.
func New(w io.Writer, opts Options) *Reporter {
	return &Reporter{
		opts:    opts,
		palette: palette(opts.Color),
		out:     sink{w: w},
		blocks:  map[addrs.ConfigResource]*block{},
		calls:   map[callKey]*call{},
		failing: map[failure]bool{},
		warned:  map[addrs.AbsResourceInstance]string{},
		repeats: map[repeatKey]*repeat{},

		unanswered: map[addrs.AbsResourceInstance]bool{},
	}
}

// Running says whether the command is running.
func (r *Reporter) Running(running bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = running
	r.flushRepeats()
}

// Notice reports something about tflease itself that the user must know.
func (r *Reporter) Notice(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.emit(message{Level: levelWarn, Type: "log"}, "tflease", fmt.Sprintf(format, args...))
}

// Info reports something about tflease itself that -quiet leaves out.
func (r *Reporter) Info(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.emit(message{Level: levelInfo, Type: "log"}, "tflease", text)
}

// NotOpened lists the ephemeral blocks that nothing needed.
func (r *Reporter) NotOpened(blocks []addrs.ConfigResource) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range blocks {
		r.emit(message{Level: levelInfo, Type: "not_opened", Address: b.String()},
			b.String(), "Not opened: nothing asked for needs it")
	}
}

// Flush waits until all is written, or until the reader has taken nothing for
// two seconds.
func (r *Reporter) Flush() { r.flush(context.Background()) }

// FlushBriefly is Flush for when the user is waiting for a prompt.
func (r *Reporter) FlushBriefly() {
	ctx, cancel := context.WithTimeout(context.Background(), briefLimit)
	defer cancel()
	r.flush(ctx)
}

func (r *Reporter) flush(ctx context.Context) {
	if dropped := r.out.flush(ctx); dropped > 0 {
		r.Notice("%d messages were dropped because stderr was not being read", dropped)
		r.out.flush(ctx)
	}
}

// Finish ends the progress lines of calls still under way. It does not flush.
func (r *Reporter) Finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushRepeats()
	r.finished = true
	for key := range r.calls {
		r.forget(key)
	}
}

// emit writes the one-line message "subject: text". The caller holds r.mu.
func (r *Reporter) emit(m message, subject, text string) {
	m.Message = subject + ": " + text
	if r.opts.Remember && m.Level != levelInfo {
		r.pastText.add(r.stamp() + Escape(m.Message) + "\n")
		r.pastJSON.add(m.encode())
	}
	switch {
	case r.opts.Quiet && m.Level == levelInfo:
	case r.opts.JSON:
		r.out.write(m.encode())
	default:
		style := bold
		switch m.Level {
		case levelWarn:
			style = yellow
		case levelError:
			style = red
		}
		r.print(r.stamp() + r.palette.paint(style, Escape(subject)+":") + " " + Escape(text) + "\n")
	}
}

// stamp returns what goes before a message of text.
func (r *Reporter) stamp() string {
	if !r.opts.Timestamps {
		return ""
	}
	return time.Now().Format(time.RFC3339) + " "
}

// print writes escaped text. The caller holds r.mu.
func (r *Reporter) print(text string) {
	if r.running && r.opts.Terminal {
		// The command may have the terminal in raw mode.
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	r.out.write(text)
}
