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
	crashLine = regexp.MustCompile(`^((panic|fatal error|SIG[A-Z]+): |thread '.*panicked at |Traceback \(most recent)`)
	logLine   = regexp.MustCompile(`^(\{"|[-0-9/:.TZ+ ]*\[(TRACE|DEBUG|INFO|WARN|ERROR)\])`)
	errorLine = regexp.MustCompile(`^(\{"@level":"error"|[-0-9/:.TZ+ ]*\[ERROR\])`)
)

// lastWords keeps the part of stderr that may explain an exit. Providers log
// secrets, on any number of lines and not always with a level. So from a plugin
// that is serving it keeps only the start of a crash report. From one that has
// been told nothing yet, it keeps the last lines, less the logs below errors.
type lastWords struct {
	mu      sync.Mutex
	lines   []string
	size    int
	serving bool
	crashed bool
	inLog   bool // the last piece began a log line, and did not finish it
}

// serve says that the plugin has sent its handshake.
func (w *lastWords) serve() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.serving = true
}

func (w *lastWords) add(line string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inLog || logLine.MatchString(line) && (w.serving || !errorLine.MatchString(line)) {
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
	if w.serving && !w.crashed {
		return ""
	}
	return strings.TrimSpace(strings.Join(w.lines, "\n"))
}
