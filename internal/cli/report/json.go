package report

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

const (
	levelInfo  = "info"
	levelWarn  = "warn"
	levelError = "error"
)

const timeFormat = "2006-01-02T15:04:05.000000Z07:00"

// message is one line of JSON output, in the shape of Terraform's.
type message struct {
	Level      string          `json:"@level"`
	Message    string          `json:"@message"`
	Module     string          `json:"@module"`
	Timestamp  string          `json:"@timestamp"`
	Type       string          `json:"type"`
	Address    string          `json:"address,omitempty"`
	Provider   string          `json:"provider,omitempty"`
	Hook       *jsonHook       `json:"hook,omitempty"`
	Diagnostic *jsonDiagnostic `json:"diagnostic,omitempty"`
}

type jsonHook struct {
	Resource jsonResource `json:"resource"`
	Action   string       `json:"action"`
	Elapsed  *float64     `json:"elapsed_seconds,omitempty"`

	Generation int    `json:"generation,omitempty"`
	RenewAt    string `json:"renew_at,omitempty"`
	ExpiresAt  string `json:"expires_at,omitempty"`
}

type jsonResource struct {
	Addr            string            `json:"addr"`
	Module          string            `json:"module"`
	Resource        string            `json:"resource"`
	ImpliedProvider string            `json:"implied_provider"`
	Type            string            `json:"resource_type"`
	Name            string            `json:"resource_name"`
	Key             addrs.InstanceKey `json:"resource_key"`
}

type jsonDiagnostic struct {
	Severity string       `json:"severity"`
	Summary  string       `json:"summary"`
	Detail   string       `json:"detail"`
	Address  string       `json:"address,omitempty"`
	Range    *jsonRange   `json:"range,omitempty"`
	Snippet  *jsonSnippet `json:"snippet,omitempty"`
}

type jsonRange struct {
	Filename string  `json:"filename"`
	Start    jsonPos `json:"start"`
	End      jsonPos `json:"end"`
}

type jsonPos struct {
	Line   int `json:"line"`
	Column int `json:"column"`
	Byte   int `json:"byte"`
}

type jsonSnippet struct {
	Context        string `json:"context,omitempty"`
	Code           string `json:"code"`
	StartLine      int    `json:"start_line"`
	HighlightStart int    `json:"highlight_start_offset"`
	HighlightEnd   int    `json:"highlight_end_offset"`
}

func (m message) encode() string {
	m.Module = "tflease.ui"
	m.Timestamp = time.Now().Format(timeFormat)
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(m) // holds only strings and finite numbers
	return EscapeJSON(b.String())
}

// hookMessage describes a stage of a call: start, progress, complete or errored.
func hookMessage(key callKey, stage string, elapsed *time.Duration) message {
	addr, a := key.addr, key.action
	res := addr.Resource.Resource
	provider, _, _ := strings.Cut(res.Type, "_")
	hook := &jsonHook{Action: a.name, Generation: key.generation, Resource: jsonResource{
		Addr:            addr.String(),
		Module:          addr.Module.String(),
		Resource:        addr.Resource.String(),
		ImpliedProvider: provider,
		Type:            res.Type,
		Name:            res.Name,
		Key:             addr.Resource.Key,
	}}
	if elapsed != nil {
		hook.Elapsed = new(elapsed.Seconds())
	}
	kind := "ephemeral_op_"
	if a == reading {
		kind = "apply_"
	}
	return message{Level: levelInfo, Type: kind + stage, Hook: hook}
}

func diagnosticMessage(d occurrence, src Sources) message {
	label, level := "Error", levelError
	if d.severity == hcl.DiagWarning {
		label, level = "Warning", levelWarn
	}
	j := &jsonDiagnostic{Severity: strings.ToLower(label), Summary: d.summary, Detail: withCount(d.detail, d.times)}
	if d.hasInstance() {
		j.Address = d.instance.String()
	}
	if d.subject.Filename != "" {
		j.Range = &jsonRange{Filename: d.subject.Filename, Start: jsonPos(d.subject.Start), End: jsonPos(d.subject.End)}
		if s, ok := quote(src, d.subject); ok {
			j.Snippet = &jsonSnippet{
				Context:        s.context,
				Code:           s.before + s.subject + s.after,
				StartLine:      d.subject.Start.Line,
				HighlightStart: len(s.before),
				HighlightEnd:   len(s.before) + len(s.subject),
			}
		}
	}
	return message{Level: level, Message: label + ": " + d.summary, Type: "diagnostic", Diagnostic: j}
}
