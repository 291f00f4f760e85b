package ephemeraltest_test

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/hcl/v2"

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
