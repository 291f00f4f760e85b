package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/tflease/tflease/internal/host/guardian"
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

// startOutput starts the queues for the provider's logs and notices.
func (p *Provider) startOutput() (output guardian.Output) {
	if p.opts.Logger != nil {
		logger, ctx := p.opts.Logger.With("provider", p.name), context.WithoutCancel(p.life)
		output.Log = p.startQueue(func(line string) {
			level, message, attrs := parseLogLine(line)
			logger.LogAttrs(ctx, level, message, attrs...)
		}, func(dropped int64) { logger.WarnContext(ctx, "provider log lines dropped", "count", dropped) })
	}
	if notify := p.opts.Notices; notify != nil {
		output.Notice = p.startQueue(notify, func(dropped int64) { notify(fmt.Sprintf("(%d lines were dropped)", dropped)) })
	}
	return output
}

// A lineQueue stands between a provider and a reader of its lines that may be slow.
type lineQueue struct {
	lines   chan string
	dropped atomic.Int64
	done    chan struct{} // closed once the provider's life has ended and the backlog is written
}

// startQueue returns a function that queues a line for write, and never blocks.
func (p *Provider) startQueue(write func(line string), tellDropped func(count int64)) (add func(line string)) {
	q := &lineQueue{lines: make(chan string, logBacklog), done: make(chan struct{})}
	p.output = append(p.output, q)
	go func() {
		defer close(q.done)
		for p.life.Err() == nil || len(q.lines) > 0 {
			select {
			case line := <-q.lines:
				write(line)
			case <-p.life.Done():
			}
			if len(q.lines) == 0 && q.dropped.Load() > 0 {
				tellDropped(q.dropped.Swap(0))
			}
		}
	}()
	return func(line string) {
		select {
		case q.lines <- line:
		default:
			q.dropped.Add(1)
		}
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

// An hclogHandler passes records on to an hclog logger.
type hclogHandler struct{ logger hclog.Logger }

func hclogLevel(level slog.Level) hclog.Level {
	for _, l := range levels {
		if level <= l.level {
			return hclog.LevelFromString(l.name)
		}
	}
	return hclog.Error
}

func (h hclogHandler) Enabled(_ context.Context, level slog.Level) bool {
	return hclogLevel(level) >= h.logger.GetLevel()
}

func (h hclogHandler) Handle(_ context.Context, r slog.Record) error {
	var args []any
	for attr := range r.Attrs {
		args = append(args, attr.Key, attr.Value.Any())
	}
	h.logger.Log(hclogLevel(r.Level), r.Message, args...)
	return nil
}

func (h hclogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.logger = h.logger.With(attr.Key, attr.Value.Any())
	}
	return h
}

func (h hclogHandler) WithGroup(name string) slog.Handler { return hclogHandler{h.logger.Named(name)} }
