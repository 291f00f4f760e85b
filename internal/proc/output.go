package proc

import (
	"bufio"
	"io"
	"regexp"
	"strings"
	"sync"
)

const (
	maxLine      = 64 << 10
	maxLastWords = 4 << 10
)

// eachLine reads r to its end. A line longer than maxLine comes in pieces.
func eachLine(r io.Reader, each func(string)) {
	lines := bufio.NewReaderSize(r, maxLine)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		each(string(line))
	}
}

var (
	crashLine = regexp.MustCompile(`^(panic|fatal error|SIG[A-Z]+): `)
	logLine   = regexp.MustCompile(`^(\{"|[-0-9/:.TZ+ ]*\[(TRACE|DEBUG|INFO|WARN|ERROR)\])`)
)

// lastWords keeps the part of stderr that may explain an exit: the start of a
// Go crash report, or else the last lines. Log lines are left out, because
// providers log secrets.
type lastWords struct {
	mu      sync.Mutex
	lines   []string
	size    int
	crashed bool
	inLog   bool // the last piece began a log line, and did not finish it
}

func (w *lastWords) add(line string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inLog || logLine.MatchString(line) {
		w.inLog = len(line) >= maxLine-1
		return
	}
	if crashLine.MatchString(line) {
		w.lines, w.size, w.crashed = nil, 0, true
	}
	if w.crashed && w.size >= maxLastWords {
		return
	}
	line = line[:min(len(line), maxLastWords-1)]
	w.lines = append(w.lines, line)
	w.size += len(line) + 1
	for !w.crashed && w.size > maxLastWords {
		w.size -= len(w.lines[0]) + 1
		w.lines = w.lines[1:]
	}
}

func (w *lastWords) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.TrimSpace(strings.Join(w.lines, "\n"))
}
