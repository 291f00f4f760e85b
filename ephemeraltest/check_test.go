package ephemeraltest_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/ephemeral"
	et "github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/renewal"
)

// Each case is a runtime that drives the lease by hand, in words.
func TestCheck(t *testing.T) {
	for _, tc := range []struct{ runtime, want string }{
		{"wait renew:0 wait close:1 report", ""},
		{"wait start:0 close:0", ""},
		{"wait renew:0 report", "never closed"},
		{"close:0 close:0", "closed twice"},
		{"close:0 wait renew:0", "renewed after its close"},
		{"close:0 start:0", "renewed after its close"},
		{"renew:0", "renewed before it is due at 1m0s"},
		{"wait renew:0 renew:1", "renewed before it is due at 2m1s"},
		{"wait start:0 start:0", "still running"},
		{"wait renew:0 wait renew:1 wait renew:1", "asked for no renewal"},
		{"wait renew:0 wait renew:0", `given the private data "private-0", and the latest is "private-1"`},
		{"wait renew:0 wait close:0", `given the private data "private-0", and the latest is "private-1"`},
		{"wait renew:0 wait close:1", `"Careful" is lost (returned 1, reported 0)`},
		{"wait renew:0 wait close:1 report report", `"Careful" is doubled (returned 1, reported 2)`},
		{"wait renew:0 wait close:1 report:private-1", "shows its value or private data"},
		{"wait renew:0 wait close:1 report:scripted-secret", "shows its value or private data"},
		{"wait renew:0 wait close:1 report:private-key", ""},
		{"wait start:0 close:0 wait report", "closed with stale private data, and no warning says so"},
		{"wait start:0 close:0 wait report warn", ""},
		// The runtime's conversion has dropped Extra.
		{"wait renew:0 wait close:1 convert:ephemeral.t.a", ""},
		{"wait renew:0 wait close:1 convert", ""},
		{"wait renew:0 wait close:1 convert convert", "is doubled"},
		{"wait renew:0 wait close:1 convert:ephemeral.t.a report", "is doubled"},
		{"wait renew:0 wait close:1 convert:private-1", "shows its value or private data"},
	} {
		t.Run(tc.runtime, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rec := et.NewRecorder(nil)
				defer rec.Release()
				in := rec.Open(address("a"), et.Script{RenewAfter: time.Minute, Renew: []et.Step{
					{Delay: time.Second, Rotate: true, Warning: "Careful"}, {Final: true},
				}})
				var diags hcl.Diagnostics
				for word := range strings.FieldsSeq(tc.runtime) {
					verb, arg, _ := strings.Cut(word, ":")
					req := renewal.Request{Private: []byte("private-" + arg)}
					switch verb {
					case "wait":
						et.Advance(nil, time.Minute)
					case "renew":
						_, _ = in.Renew(t.Context(), req) // dropped, unless the runtime says "report"
					case "start":
						go func() { _, _ = in.Renew(t.Context(), req) }()
						et.Advance(nil, 0)
					case "close":
						_ = in.Close(t.Context(), req.Private)
					case "convert":
						diags = append(diags, &hcl.Diagnostic{Summary: "Careful", Detail: arg})
					case "warn":
						diags = append(diags, &hcl.Diagnostic{Summary: "Renewal still running at close"})
					case "report":
						diags = append(diags, &hcl.Diagnostic{Summary: "Careful", Detail: arg, Extra: &ephemeral.DiagnosticExtra{Addr: address("a")}})
					}
				}
				err := rec.Check(diags)
				if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
					t.Errorf("got %v\nwant %q", err, tc.want)
				}
			})
		})
	}
}

func TestCheckRecognisesConvertedDiagnostics(t *testing.T) {
	for name, detail := range map[string]func(*hcl.Diagnostic) string{
		"with the address":    func(d *hcl.Diagnostic) string { return d.Detail },
		"without the address": func(d *hcl.Diagnostic) string { return d.Extra.(*ephemeral.DiagnosticExtra).Detail },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rec, tracker := et.NewRecorder(nil), ephemeral.NewResources()
				for i, key := range []string{"x", "x: y"} {
					addr := address("a").Resource.Resource.Instance(addrs.StringKey(key)).Absolute(addrs.RootModuleInstance)
					script := et.Script{RenewAfter: time.Duration(i+1) * time.Second, Renew: []et.Step{{Warning: "Careful"}}}
					noDiags(t, tracker.RegisterInstance(t.Context(), addr, rec.Open(addr, script).Registration()))
				}
				et.Advance(nil, 10500*time.Millisecond)
				converted := hcl.Diagnostics{{Summary: "The runtime's own", Detail: "private-0"}}
				for _, d := range tracker.Close(t.Context()) {
					converted = append(converted, &hcl.Diagnostic{Severity: d.Severity, Summary: d.Summary, Detail: detail(d)})
				}
				if err := rec.Check(converted); err != nil {
					t.Error(err)
				}
				if err := rec.Check(converted[:2]); err == nil || !strings.Contains(err.Error(), "is lost (returned 5, reported 0)") {
					t.Errorf("with one dropped, got %v", err)
				}
			})
		})
	}
}

// A Close that starts at the deadline may be abandoned although it takes no time.
func TestCheckExcusesOnlyAnAbandonedClose(t *testing.T) {
	for cause, lost := range map[error]bool{closer.ErrTimeout: false, context.Canceled: true} {
		synctest.Test(t, func(t *testing.T) {
			rec := et.NewRecorder(nil)
			ctx, cancel := context.WithCancelCause(t.Context())
			_ = rec.Open(address("a"), et.Script{Close: et.Step{Outcome: et.Fail}}).Close(ctx, []byte("private-0"))
			cancel(cause)
			if err := rec.Check(hcl.Diagnostics{{Summary: "Close timed out"}}); (err != nil) != lost || lost && !strings.Contains(err.Error(), "is lost") {
				t.Errorf("after %q, got %v", cause, err)
			}
		})
	}
}

func TestCheckOfRetries(t *testing.T) {
	for _, tc := range []struct {
		first   et.Step
		private string
		want    string
	}{
		{et.Step{Outcome: et.Fail}, "private-0", ""},
		{et.Step{Outcome: et.Fail}, "other", `closed again with the private data "other"`},
		{et.Step{}, "private-0", "closed twice"},
		{et.Step{Outcome: et.Goexit}, "private-0", ""},
		{et.Step{Outcome: et.Hang}, "private-0", "still running"},
	} {
		synctest.Test(t, func(t *testing.T) {
			rec := et.NewRecorder(nil)
			defer rec.Release()
			in := rec.Open(address("a"), et.Script{FirstCloses: []et.Step{tc.first}})
			go func() { _ = in.Close(t.Context(), []byte("private-0")) }()
			et.Advance(nil, time.Second)
			noDiags(t, in.Close(t.Context(), []byte(tc.private)))
			err := rec.Check(hcl.Diagnostics{{Summary: "Scripted failure"}})
			if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v\nwant %q", err, tc.want)
			}
		})
	}
}

func TestCheckOfReplacement(t *testing.T) {
	for _, tc := range []struct{ runtime, want string }{
		{"reopen close:0 close:1", ""},
		{"reopen close:0 reopen close:1 close:2", ""},
		{"reopen close:0", "ephemeral.t.a (generation 1): never closed"},
		{"start start close:0", "reopened while its last Reopen is still running"},
		{"reopen close:0 close:1 wait reopen close:2", "reopened after its close"},
		{"reopen close:0 mix:1", `given the private data "private-0", and the latest is "private-0/1"`},
	} {
		synctest.Test(t, func(t *testing.T) {
			rec := et.NewRecorder(nil)
			defer rec.Release()
			regs := []ephemeral.ResourceInstanceRegistration{
				rec.Open(address("a"), et.Script{Reopen: []et.Step{{Delay: time.Second}}}).Registration(),
			}
			reopen := regs[0].Reopen
			for word := range strings.FieldsSeq(tc.runtime) {
				verb, arg, _ := strings.Cut(word, ":")
				n, _ := strconv.Atoi(arg)
				switch verb {
				case "wait":
					et.Advance(nil, time.Minute)
				case "reopen":
					next, diags := reopen(t.Context())
					noDiags(t, diags)
					regs = append(regs, next)
				case "start":
					go func() { _, _ = reopen(t.Context()) }()
					et.Advance(nil, 0)
				case "close":
					noDiags(t, regs[n].Impl.Close(t.Context(), regs[n].Private))
				case "mix":
					noDiags(t, regs[n].Impl.Close(t.Context(), regs[0].Private))
				}
			}
			if err := rec.Check(nil); (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("%s: got %v\nwant %q", tc.runtime, err, tc.want)
			}
		})
	}
}

func TestCheckShowsTheTimelineAroundABreach(t *testing.T) {
	const want = `ephemeral.t.a: closed twice
     1m39s  ephemeral.t.a  renewed, due at 1m40s
     1m40s  ephemeral.t.a  renew with "private-0"
     1m40s  ephemeral.t.a  renewed, due at 1m41s
     1m40s  ephemeral.t.a  close with "private-0"
     1m40s  ephemeral.t.a  closed
>    1m40s  ephemeral.t.a  close with "private-0"
     1m40s  ephemeral.t.a  closed`
	synctest.Test(t, func(t *testing.T) {
		rec, tracker := et.NewRecorder(nil), ephemeral.NewResources()
		reg := rec.Open(address("a"), et.Script{RenewAfter: time.Second}).Registration()
		noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), reg))
		et.Advance(nil, 100*time.Second)
		diags := tracker.Close(t.Context())
		diags = append(diags, reg.Impl.Close(t.Context(), reg.Private)...)
		if err := rec.Check(diags); err == nil || err.Error() != want {
			t.Errorf("got\n%v\nwant\n%s", err, want)
		}
	})
}

func TestCheckAllowsForTheCapOnDiagnostics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := et.Script{RenewAfter: time.Second}
		for i := range 100 {
			script.Renew = append(script.Renew, et.Step{Warning: strconv.Itoa(i)})
		}
		rec, tracker := et.NewRecorder(nil), ephemeral.NewResources()
		noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), rec.Open(address("a"), script).Registration()))
		et.Advance(nil, time.Hour)
		if err := rec.Check(append(tracker.Close(t.Context()), nil)); err != nil {
			t.Error(err)
		}
	})
}

func TestCheckCutsALongListShort(t *testing.T) {
	rec := et.NewRecorder(nil)
	for range 25 {
		rec.Open(address("a"), et.Script{})
	}
	if err := rec.Check(nil); err == nil || !strings.HasSuffix(err.Error(), "and 15 more breaches") {
		t.Errorf("got %v", err)
	}
}
