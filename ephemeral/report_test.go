package ephemeral_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

func TestD1AddressOrder(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		shared := failure("no")
		for i, name := range []string{"b", `a["x"]`, "a[10]", "a[2]"} {
			w.open(name, spec{close: takes(time.Duration(i), shared)})
		}
		w.wantDiags(w.close(), "error provider a[2]: no", "error provider a[10]: no", `error provider a["x"]: no`, "error provider b: no")
		if *shared[0] != *failure("no")[0] {
			t.Errorf("the Impl's diagnostic was changed to %#v", shared[0])
		}
	})
}

type requestID string

func TestD1PathAndExtra(t *testing.T) {
	about := func(name string) *hcl.Diagnostic {
		return &hcl.Diagnostic{Severity: hcl.DiagWarning, Summary: "odd", Extra: &ephemeral.DiagnosticExtra{Path: cty.GetAttrPath(name), Wrapped: requestID(name)}}
	}
	inWorld(t, func(w *world) {
		w.open("a", spec{
			body: sampleBody(t), renewIn: -1, renew: replies(hcl.Diagnostics{about("role"), about("ttl")}),
			close: takes(0, hcl.Diagnostics{about("ttl"), about("unset")}),
		})
		w.at(0)
		var got []string
		for _, d := range w.close() {
			extra, _ := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d)
			id, _ := hcl.DiagnosticExtra[requestID](d)
			got = append(got, fmt.Sprint(extra.Addr, " ", extra.Path.Equals(cty.GetAttrPath(string(id))), " ", id, " ", d.Subject.Start.Line))
		}
		want := []string{"ephemeral.t.a true role 3", "ephemeral.t.a true ttl 4", "ephemeral.t.a true ttl 4", "ephemeral.t.a true unset 2"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
	inWorld(t, func(w *world) {
		w.open("bodiless", spec{renewIn: -1, renew: replies(hcl.Diagnostics{about("role"), about("ttl"), about("ttl")})})
		w.at(0)
		w.wantDiags(w.close(), "warning provider bodiless: odd", "warning provider bodiless x2: odd")
	})
}

func TestD2EventsComeAsTheyHappen(t *testing.T) {
	var got []string
	observer := func(_ context.Context, e ephemeral.Event) {
		if next := e.Kind == ephemeral.EventRegistered || e.Kind == ephemeral.EventRenewed || e.Kind == ephemeral.EventRetrying; e.RenewAt.IsZero() == next {
			t.Errorf("%s has RenewAt %v", e.Kind, e.RenewAt)
		}
		got = append(got, fmt.Sprint(e.Kind, " ", e.Addr, " ", e.Elapsed, " ", len(e.Diagnostics), " ", e.Time.Equal(time.Now())))
	}
	inWorld(t, func(w *world) {
		w.open("a", spec{renewIn: -1, renew: inTurn(every(time.Second), untilCancelled, replies(failure("no"))), close: takes(time.Second, warning("hm"))})
		w.at(time.Hour)
		w.wantDiags(w.close(), "error timeout a: Renewal timed out", "error provider a: no", "warning provider a: hm")
	}, ephemeral.WithObserver(observer), ephemeral.WithRetries(1))
	var want []string
	for _, line := range []string{"registered 0s 0", "renewing 0s 0", "renewed 0s 0", "renewing 0s 0", "retrying 1m0s 1", "renewing 0s 0", "lost 0s 1", "closing 0s 0", "closed 1s 1"} {
		want = append(want, strings.Replace(line, " ", " ephemeral.t.a ", 1)+" true")
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// tally counts what an observer was given or told that it missed.
type tally struct{ heard, dropped int }

func (n *tally) add(e ephemeral.Event) {
	n.dropped += e.Dropped
	if e.Kind != ephemeral.EventDropped {
		n.heard++
	}
}

func TestD2StuckObserver(t *testing.T) {
	const renewals = 8500
	var (
		n       tally
		release chan struct{}
	)
	observer := func(_ context.Context, e ephemeral.Event) {
		<-release
		n.add(e)
	}
	inWorld(t, func(w *world) {
		release = make(chan struct{})
		w.open("a", spec{renewIn: time.Second, renew: every(time.Second)})
		w.at(renewals * time.Second)
		if calls := len(w.takeLines()); calls != renewals {
			t.Errorf("%d renewals", calls)
		}
		close(release)
		w.at(renewals * time.Second)
		w.wantDiags(w.close())
	}, ephemeral.WithObserver(observer))
	if n.dropped == 0 || n.heard+n.dropped != 3+2*renewals {
		t.Errorf("got %+v", n)
	}
}

func TestD2CloseWaitsForTheObserverWithinTheBound(t *testing.T) {
	for _, tc := range []struct {
		each, returns time.Duration
		want          tally
	}{
		{time.Second, 9 * time.Second, tally{9, 0}},
		{7 * time.Second, 30 * time.Second, tally{5, 4}},
		{time.Hour, 10 * time.Second, tally{1, 8}},
	} {
		var n tally
		observer := func(_ context.Context, e ephemeral.Event) {
			time.Sleep(tc.each)
			n.add(e)
		}
		inWorld(t, func(w *world) {
			for _, name := range []string{"a", "b", "c"} {
				w.open(name, spec{})
			}
			w.wantDiags(w.close())
			w.wantTime(tc.returns)
			w.at(24 * time.Hour)
		}, ephemeral.WithObserver(observer))
		if n != tc.want {
			t.Errorf("at %v an event: got %+v, want %+v", tc.each, n, tc.want)
		}
	}
}

func TestD2ObserverHearsOfWhatIsAbandonedAtTheBound(t *testing.T) {
	var last ephemeral.EventKind
	inWorld(t, func(w *world) {
		w.open("a", spec{close: w.hangClose})
		if !w.close().HasErrors() || last != ephemeral.EventClosed {
			t.Errorf("when Close returned, the last event was %v", last)
		}
		w.wantTime(30*second + time.Millisecond)
	}, ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
		time.Sleep(time.Millisecond)
		last = e.Kind
	}))
}

func TestD2CrashingObserver(t *testing.T) {
	for _, crash := range []func(){func() { panic("boom") }, runtime.Goexit} {
		var n tally
		observer := func(_ context.Context, e ephemeral.Event) {
			n.add(e)
			crash()
		}
		inWorld(t, func(w *world) {
			w.open("a", spec{renewIn: -1})
			w.at(time.Second)
			w.wantDiags(w.close())
			w.wantCalls("0s renew a", "1s close a")
		}, ephemeral.WithObserver(observer))
		if n != (tally{5, 5}) {
			t.Errorf("got %+v", n)
		}
	}
}

func TestD3NoSecretIsWritten(t *testing.T) {
	const private, value = "s3cret\n", "value of a"
	var out bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug}))
	inWorld(t, func(w *world) {
		w.open("a", spec{
			renewIn: -1, private: private,
			renew: inTurn(
				func(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) { panic(req) },
				func(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
					panic(fmt.Errorf("boom: %s %[1]q %[1]x %[1]v %s", req.Private, value))
				}),
			close: func(context.Context) hcl.Diagnostics { panic("bang: " + private + value) },
		})
		w.at(time.Minute)
		diags := append(w.try("a", spec{private: private}), w.close()...)
		for _, d := range diags {
			fmt.Fprintf(&out, "%v %+v\n", d, d.Extra)
		}
	}, ephemeral.WithObserver(ephemeral.SlogObserver(logger)), ephemeral.WithRetries(1))
	for _, secret := range []string{"s3cret", "733363", "115 51", value} {
		if strings.Contains(out.String(), secret) {
			t.Errorf("%q is in:\n%s", secret, &out)
		}
	}
	for _, want := range []string{
		"boom", "bang", "report_test.go", `level=INFO msg="lease registered" addr=ephemeral.t.a`, `level=DEBUG msg="lease renewing"`,
		`level=WARN msg="lease retrying"`, `level=ERROR msg="lease lost"`, `level=ERROR msg="lease closed"`,
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
}
