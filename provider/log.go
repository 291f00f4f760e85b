package provider

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	levelTrace = slog.LevelDebug - 4

	// logBacklog is how many lines may wait for the logger.
	logBacklog = 1024
)

// levels are the SDK's log levels, the most verbose first.
var levels = []struct {
	name  string
	level slog.Level
}{{"trace", levelTrace}, {"debug", slog.LevelDebug}, {"info", slog.LevelInfo}, {"warn", slog.LevelWarn}, {"error", slog.LevelError}}

// logEnv asks a provider for no more logs than logger wants. Left alone, it
// spends much of each call on trace lines.
func logEnv(ctx context.Context, logger *slog.Logger, binary string) []string {
	level := "off"
	for _, l := range levels {
		if logger != nil && logger.Enabled(ctx, l.level) {
			level = l.name
			break
		}
	}
	env := []string{"TF_LOG_SDK=" + level}
	if rest, ok := strings.CutPrefix(binary, "terraform-provider-"); ok {
		name, _, _ := strings.Cut(strings.ReplaceAll(rest, ".", "_"), "_")
		env = append(env, "TF_LOG_PROVIDER_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+level)
	}
	return env
}

// A logQueue stands between a provider and a logger that may be slow.
type logQueue struct {
	lines   chan string
	dropped atomic.Int64
	done    chan struct{} // closed once ctx has ended and the backlog is written
}

func newLogQueue(ctx context.Context, logger *slog.Logger) *logQueue {
	q := &logQueue{lines: make(chan string, logBacklog), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		logCtx := context.WithoutCancel(ctx)
		for ctx.Err() == nil || len(q.lines) > 0 {
			select {
			case line := <-q.lines:
				level, message, attrs := parseLogLine(line)
				logger.LogAttrs(logCtx, level, message, attrs...)
			case <-ctx.Done():
			}
			if len(q.lines) == 0 && q.dropped.Load() > 0 {
				logger.WarnContext(logCtx, "provider log lines dropped", "count", q.dropped.Swap(0))
			}
		}
	}()
	return q
}

func (q *logQueue) add(line string) {
	select {
	case q.lines <- line:
	default:
		q.dropped.Add(1)
	}
}

var levelTag = regexp.MustCompile(`^[-0-9/:.TZ+ ]*\[([A-Z]+)\]`)

// parseLogLine reads the SDK's JSON lines, and plain ones such as "[WARN] text".
func parseLogLine(line string) (level slog.Level, message string, attrs []slog.Attr) {
	var fields map[string]any
	if json.Unmarshal([]byte(line), &fields) != nil || fields["@message"] == nil {
		if tag := levelTag.FindStringSubmatch(line); tag != nil {
			return parseLevel(tag[1]), line, nil
		}
		return slog.LevelDebug, line, nil
	}
	name, _ := fields["@level"].(string)
	message, _ = fields["@message"].(string)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key != "@level" && key != "@message" && key != "@timestamp" {
			attrs = append(attrs, slog.Any(strings.TrimPrefix(key, "@"), fields[key]))
		}
	}
	return parseLevel(name), message, attrs
}

func parseLevel(name string) slog.Level {
	for _, l := range levels {
		if strings.EqualFold(name, l.name) {
			return l.level
		}
	}
	return slog.LevelDebug
}
