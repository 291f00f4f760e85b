package report

import (
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

func instance(name string, key addrs.InstanceKey) addrs.AbsResourceInstance {
	return addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "t", Name: name}.Instance(key).Absolute(addrs.RootModuleInstance)
}

// output returns what use makes a Reporter write, on virtual time.
func output(t *testing.T, opts Options, use func(*Reporter)) string {
	var b strings.Builder
	synctest.Test(t, func(*testing.T) {
		r := New(&b, opts)
		use(r)
		r.Finish()
		r.Flush()
	})
	return b.String()
}

func check(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("output (-want +got):\n%s", diff)
	}
}

func TestLongCalls(t *testing.T) {
	check(t, output(t, Options{}, func(r *Reporter) {
		one := instance("one", addrs.NoKey)
		r.Start(one)
		time.Sleep(21 * time.Second)
		r.End(one, 21*time.Second, false)

		many := instance("many", addrs.IntKey(0))
		r.Expanded(many.ConfigResource(), 6)
		r.Start(many)
		r.End(many, 0, false)
		time.Sleep(11 * time.Second)
		r.Opened()
		time.Sleep(time.Minute)
	}), `ephemeral.t.one: Opening...
ephemeral.t.one: Still opening... [00m10s elapsed]
ephemeral.t.one: Still opening... [00m20s elapsed]
ephemeral.t.one: Opening complete after 21s; its provider asked for no renewal
ephemeral.t.many: Opening 6 instances...
ephemeral.t.many: Still opening... [00m10s elapsed, 1 of 6 done]
`)
}

func TestManyLosses(t *testing.T) {
	check(t, output(t, Options{Quiet: true, Terminal: true}, func(r *Reporter) {
		r.Expanded(instance("a", addrs.NoKey).ConfigResource(), 100)
		r.Running(true)
		for i := range 100 {
			r.Observe(ephemeral.Event{Kind: ephemeral.EventLost, Addr: instance("a", addrs.IntKey(i)),
				Diagnostics: hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "no\nway"}}})
		}
		time.Sleep(repeatWindow + 1)
		r.Notice("later")
	}), "ephemeral.t.a[0]: Lease lost: no\\nway\r\nephemeral.t.a: Lease lost (99 more instances)\r\ntflease: later\r\n")
}

func TestJSONEvents(t *testing.T) {
	a := instance("a", addrs.NoKey)
	crash := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "S", Detail: "ephemeral.t.a: D", Extra: &ephemeral.DiagnosticExtra{Addr: a, Count: 1, Detail: "D"}}
	text := output(t, Options{JSON: true}, func(r *Reporter) {
		r.Observe(ephemeral.Event{Kind: ephemeral.EventRenewing, Addr: a})
		r.ProviderLost("p.alias", nil)
		time.Sleep(2 * time.Second)
		r.Observe(ephemeral.Event{Kind: ephemeral.EventClosing, Addr: a})
		r.Observe(ephemeral.Event{Kind: ephemeral.EventClosed, Addr: a})
		time.Sleep(time.Minute)
		r.Diagnostics(hcl.Diagnostics{crash, crash}, nil)
	})
	check(t, regexp.MustCompile(`"@\w+":"[^"]*",|"resource":\{.*?\},`).ReplaceAllString(text, ""),
		`{"type":"ephemeral_op_start","hook":{"action":"renew"}}
{"type":"provider_lost","provider":"p.alias"}
{"type":"ephemeral_op_errored","hook":{"action":"renew","elapsed_seconds":2}}
{"type":"ephemeral_op_start","hook":{"action":"close"}}
{"type":"ephemeral_op_complete","hook":{"action":"close","elapsed_seconds":0}}
{"type":"diagnostic","diagnostic":{"severity":"error","summary":"S","detail":"D","address":"ephemeral.t.a"}}
`)
}

type slowWriter struct{}

func (slowWriter) Write(p []byte) (int, error) {
	time.Sleep(50 * time.Millisecond)
	return len(p), nil
}

func TestBriefFlushWithSlowReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := New(slowWriter{}, Options{}), time.Now()
		r.Info(strings.Repeat("x", 100*chunk))
		if r.FlushBriefly(); time.Since(began) != time.Second {
			t.Errorf("took %s, want 1s", time.Since(began))
		}
		r.Flush()
	})
}

// On a busy machine, a write that nothing blocks can be late too.
func TestBriefFlushWaitsForOneLateWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = briefLimit - 1
		pr, pw := io.Pipe()
		time.AfterFunc(delay, func() { _, _ = pr.Read(make([]byte, chunk)) })
		r, began := New(pw, Options{}), time.Now()
		r.Info("last words")
		r.FlushBriefly()
		if time.Since(began) != delay {
			t.Errorf("took %s, want %s", time.Since(began), delay)
		}
		r.Flush()
	})
}

func TestSnippets(t *testing.T) {
	long := strings.Repeat("é", 1000)
	src := Sources{"a.tf": {Bytes: []byte("x\r\n\t名 = \"\x1b\" + bad # c\r\n")}, "long": {Bytes: []byte(long + "bad" + long)}}
	at := func(file string, line, start, end int) hcl.Diagnostics {
		return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "S", Detail: "a\r\nb\rc", Subject: &hcl.Range{
			Filename: file, Start: hcl.Pos{Line: line, Byte: start}, End: hcl.Pos{Byte: end},
		}}}
	}
	short := strings.Repeat("é", maxPart/2)
	for want, diags := range map[string]hcl.Diagnostics{
		"a.tf line 2:\n   2: \t名 = \"\\x1b\" + bad # c\n      \t              ^^^": at("a.tf", 2, 16, 19),
		"a.tf line 1:\n   1: x\n      ^":                                           at("a.tf", 1, 0, 99),
		"a.tf line 9":                                                              at("a.tf", 9, 99, 99),
		"secret.tfvars line 1":                                                     at("secret.tfvars", 1, 0, 1),
		"long line 1:\n   1: ..." + short + "bad" + short + "...\n" + strings.Repeat(" ", 69) + "^^^": at("long", 1, 2000, 2003),
	} {
		check(t, output(t, Options{}, func(r *Reporter) { r.Diagnostics(diags, src) }), "\nError: S\n\n  on "+want+"\n\na\nb\\rc\n\n")
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("\x1b]0;title\a \x7f \u009b \u202e \u2028 \xff é")
	f.Fuzz(func(t *testing.T, text string) {
		obeyed := func(r rune) bool {
			return r < ' ' && r != '\t' && r != '\n' || 0x7f <= r && r < 0xa0 || r == '\u202e' || r == '\u2028'
		}
		diags := hcl.Diagnostics{{Summary: text, Detail: text, Subject: &hcl.Range{Filename: text, Start: hcl.InitialPos}}}
		for _, asJSON := range []bool{false, true} {
			got := output(t, Options{JSON: asJSON}, func(r *Reporter) { r.Diagnostics(diags, Sources{text: {Bytes: []byte(text)}}) })
			if got == "" || strings.ContainsFunc(got, obeyed) || strings.ToValidUTF8(got, "") != got {
				t.Errorf("unsafe output: %q", got)
			}
			var m message
			if asJSON && (json.Unmarshal([]byte(got), &m) != nil || m.Diagnostic.Detail != string([]rune(text))) {
				t.Errorf("%q does not decode to %q", got, text)
			}
		}
	})
}

func TestReaderStallsAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pr, pw := io.Pipe()
		s, began := sink{w: pw}, time.Now()
		s.write(strings.Repeat("x", maxBacklog+2*chunk))
		s.write("dropped")
		if dropped := s.flush(t.Context()); dropped != 1 || time.Since(began) > stallLimit+time.Second {
			t.Errorf("flush took %s and dropped %d, want about %s and 1", time.Since(began), dropped, stallLimit)
		}

		// A reader that is slow but moving gets everything.
		read := make(chan int)
		go func() {
			total := 0
			for buf := make([]byte, chunk); ; time.Sleep(stallLimit / 2) {
				n, err := pr.Read(buf)
				total += n
				if err != nil {
					read <- total
					return
				}
			}
		}()
		s.flush(t.Context())
		_ = pw.Close()
		if got := <-read; got != maxBacklog+2*chunk {
			t.Errorf("read %d bytes, want %d", got, maxBacklog+2*chunk)
		}
	})
}

func TestReplacement(t *testing.T) {
	a := instance("a", addrs.NoKey)
	failed := hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "busy"}}
	check(t, output(t, Options{}, func(r *Reporter) {
		r.Start(a)
		r.Leased(a, time.Now().Add(90*time.Second), time.Now().Add(time.Hour))
		r.End(a, 0, false)
		for _, e := range []ephemeral.Event{
			{Kind: ephemeral.EventReplacing},
			{Kind: ephemeral.EventReplaceRetrying, Diagnostics: failed},
			{Kind: ephemeral.EventReplaceRetrying, Diagnostics: failed},
			{Kind: ephemeral.EventReplaced, Generation: 1, ExpiresAt: time.Now().Add(30 * time.Minute)},
			{Kind: ephemeral.EventLost, Old: true},
			{Kind: ephemeral.EventClosing, Old: true},
			{Kind: ephemeral.EventClosing, Generation: 1},
			{Kind: ephemeral.EventClosed, Old: true},
			{Kind: ephemeral.EventClosed, Generation: 1},
		} {
			e.Addr = a
			r.Observe(e)
		}
	}), `ephemeral.t.a: Opening...
ephemeral.t.a: Opening complete after 0s; renews in 1m30s, expires in 1h
ephemeral.t.a: Replacement failed, retrying: busy
ephemeral.t.a: Lease replaced; expires in 30m, with no renewal
ephemeral.t.a: Closing...
ephemeral.t.a: Old lease closed
ephemeral.t.a: Closing complete after 0s
`)
}
