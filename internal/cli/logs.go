package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/tflease/tflease/internal/cli/report"
)

// logLevels are the values of TF_LOG that Terraform knows, apart from OFF.
var logLevels = map[string]slog.Level{
	"JSON": report.LevelTrace, "TRACE": report.LevelTrace,
	"DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARN": slog.LevelWarn, "ERROR": slog.LevelError,
}

// providerLogger returns the logger that TF_LOG_PROVIDER, TF_LOG and TF_LOG_PATH
// ask for, or nil.
func (s *session) providerLogger() *slog.Logger {
	setting := strings.ToUpper(cmp.Or(os.Getenv("TF_LOG_PROVIDER"), os.Getenv("TF_LOG"), "OFF"))
	if setting == "OFF" {
		return nil
	}
	level, known := logLevels[setting]
	if !known {
		level = report.LevelTrace // as in Terraform, where TF_LOG=1 is common
	}
	h := &logHandler{out: s.out, level: level, json: s.opts.JSON || setting == "JSON", scrub: s.scrub}
	if path := os.Getenv("TF_LOG_PATH"); path != "" {
		// The file stays open until the process exits.
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			s.out.Notice("The providers' logs are not written, because TF_LOG_PATH cannot be used: %v", err)
			return nil
		}
		s.logFile = report.New(file, report.Options{})
		h.out = s.logFile
	}
	return slog.New(h)
}

// logHandler passes providers' logs to a Reporter, without the known secrets.
type logHandler struct {
	out   *report.Reporter
	level slog.Level
	json  bool
	scrub func(string) string
	attrs []slog.Attr
}

func (h *logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := *h
	with.attrs = slices.Concat(h.attrs, attrs)
	return &with
}

// WithGroup ignores the group: package provider uses none.
func (h *logHandler) WithGroup(string) slog.Handler { return h }

func (h *logHandler) Handle(_ context.Context, r slog.Record) error {
	line := report.LogLine{Level: r.Level}
	words := []string{r.Message}
	for _, a := range slices.AppendSeq(slices.Clip(h.attrs), r.Attrs) {
		if a.Key == "provider" && line.Provider == "" {
			line.Provider = a.Value.String()
		} else {
			words = append(words, a.String())
		}
	}
	line.Text = h.scrub(strings.Join(words, " "))
	h.out.Log(line, h.json)
	return nil
}
