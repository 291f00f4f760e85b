package report

import (
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// LevelTrace is the level of a provider's most detailed logs.
const LevelTrace = slog.LevelDebug - 4

// LogLine is a line of a provider's log.
type LogLine struct {
	Level    slog.Level
	Provider string
	Text     string // free of secrets
}

// Log writes a line as text or as a JSON object, whatever the Options say.
func (r *Reporter) Log(line LogLine, asJSON bool) {
	level := line.Level.String()
	if line.Level <= LevelTrace {
		level = "TRACE"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if asJSON {
		r.out.write(message{Level: strings.ToLower(level), Type: "log", Provider: line.Provider, Message: line.Text}.encode())
		return
	}
	r.print(fmt.Sprintf("%s [%s] %s: %s\n", time.Now().Format(timeFormat), level, Escape(line.Provider), Escape(line.Text)))
}
