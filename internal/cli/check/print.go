package check

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tflease/tflease/internal/cli/report"
)

// A printer writes each part of the report as soon as it is known, as text or
// as a line of JSON.
type printer struct {
	w       io.Writer
	json    bool
	seed    uint64
	address string
	err     error // of the first write that failed
}

// An event is a line of JSON, in the shape of the command's other events.
type event[T any] struct {
	Level     string `json:"@level"`
	Message   string `json:"@message"`
	Module    string `json:"@module"`
	Timestamp string `json:"@timestamp"`
	Type      string `json:"type"`
	Address   string `json:"address,omitempty"`
	Check     T      `json:"check"`
}

// emit writes text, or an event that has message and fields.
func emit[T any](p *printer, kind string, grade verdict, message, text string, fields T) {
	text = report.EscapeLines(text)
	if p.json {
		level := "info"
		switch grade {
		case fault:
			level = "error"
		case warning:
			level = "warn"
		}
		line, _ := json.Marshal(event[T]{ // It holds only strings and finite numbers.
			Level: level, Message: message, Module: "tflease.ui", Timestamp: time.Now().Format("2006-01-02T15:04:05.000000Z07:00"),
			Type: "check_" + kind, Address: p.address, Check: fields,
		})
		text = report.EscapeJSON(string(line))
	}
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.w, text)
	}
}

// seedText is a string in JSON too, whose readers often round large numbers.
func (p *printer) seedText() string { return strconv.FormatUint(p.seed, 10) }

func (p *printer) announce(leases, others int) {
	text := fmt.Sprintf("This check opens up to %d real leases of the block, one at a time", leases)
	if others > 0 {
		text += fmt.Sprintf(", and %d that the block needs", others)
	}
	text += fmt.Sprintf(". Its seed is %d.", p.seed)
	emit(p, "start", passed, text, text, struct {
		Leases int    `json:"leases"`
		Others int    `json:"other_leases"`
		Seed   string `json:"seed"`
	}{leases, others, p.seedText()})
}

// terms says what Open asked for. It is the table's heading.
func (p *printer) terms(opened, renewAt, expiresAt time.Time) {
	var fields struct {
		Renews    bool     `json:"renews"`
		RenewsIn  *float64 `json:"renews_in_seconds,omitempty"`
		ExpiresIn *float64 `json:"expires_in_seconds,omitempty"`
	}
	renews, expires := "is not renewed", "tells no expiry"
	fields.Renews = !renewAt.IsZero()
	if fields.Renews {
		renews, fields.RenewsIn = "renews "+after(opened, renewAt), new(renewAt.Sub(opened).Seconds())
	}
	if !expiresAt.IsZero() {
		expires, fields.ExpiresIn = "expires "+after(opened, expiresAt), new(expiresAt.Sub(opened).Seconds())
	}
	text := fmt.Sprintf("%s %s and %s.", p.address, renews, expires)
	emit(p, "renewal", passed, text, "\n"+text+"\n", fields)
}

// after says roughly how long after start t is.
func after(start, t time.Time) string {
	switch d := t.Sub(start); {
	case d <= 0:
		return "at once"
	case d < 10*time.Second:
		return "after " + d.Round(10*time.Millisecond).String()
	case d < 10*time.Minute:
		return "after " + d.Round(time.Second).String()
	default:
		return "after " + strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
	}
}

// maxDetailLines keeps a long message from burying the table. JSON has it all.
const maxDetailLines = 8

func (p *printer) trial(r result) {
	summary := string(r.verdict())
	if r.Note != "" {
		summary += " (" + r.Note + ")"
	}
	rows := []string{fmt.Sprintf("%-31s%s", r.title, summary)}
	for _, f := range r.Findings {
		rows = append(rows, fmt.Sprintf("  %s: %s", capitalize(string(f.Severity)), f.Summary))
		shown := 0
		beforeStack, _, _ := strings.Cut(f.Detail, "\ngoroutine ")
		for line := range strings.Lines(beforeStack) {
			line = strings.TrimSpace(line)
			if line != "" && shown < maxDetailLines {
				rows, shown = append(rows, "    "+line), shown+1
			}
		}
	}
	emit(p, "trial", r.verdict(), r.title+": "+summary, strings.Join(rows, "\n"), struct {
		Verdict verdict `json:"outcome"`
		result
	}{r.verdict(), r})
}

func (p *printer) summary(t totals, complete bool) {
	text := fmt.Sprintf("%s and %s. %s opened, %d closed. Replay with -seed=%d.",
		plural(t.Faults, "fault"), plural(t.Warnings, "warning"), plural(t.Opened, "lease"), t.Closed, p.seed)
	if !complete {
		text = "Not finished. " + text
	}
	grade := passed
	if t.Faults > 0 {
		grade = fault
	}
	emit(p, "summary", grade, text, "\n"+text, struct {
		totals
		Complete bool   `json:"complete"`
		Seed     string `json:"seed"`
	}{t, complete, p.seedText()})
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
