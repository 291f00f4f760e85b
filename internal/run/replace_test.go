package run

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/fakeprovider"
	"github.com/tflease/tflease/internal/leaf/marks"
)

// The lease ephemeral.fake_lease.token is the only one of its provider process,
// so that its id counts its generations. Generation N expires 30 N seconds after
// the start of a mock clock.
const (
	tokenStart  = "2100-01-01T00:00:00Z"
	tokenExpiry = `timeadd("` + tokenStart + `", "${self.id * 30}s")`
)

// A replacing is an open engine whose token the test has replaced when it likes.
type replacing struct {
	*Engine
	t       *testing.T
	dir     string
	clock   *jumpingClock
	journal func() fakeprovider.Journal // also checks that nothing is left open
	tokens  int
}

// openReplacing asks for X = expr, and checks the first value. prepare may be nil.
func openReplacing(t *testing.T, src, expr, want string, prepare func(*Request)) *replacing {
	t.Helper()
	req, journal := withFake(t, src, expr)
	r := &replacing{t: t, dir: req.Dir, clock: newJumpingClock(), journal: journal}
	r.setClock(0)
	req.Expires = []Expiry{{Addr: "ephemeral.fake_lease.token", Expr: tokenExpiry}}
	req.Tracker = []ephemeral.Option{ephemeral.WithClock(r.clock)}
	if prepare != nil {
		prepare(&req)
	}
	var diags hcl.Diagnostics
	r.Engine, diags = Load(req)
	r.EnableReplacement(func(Uses) bool { return true })
	t.Cleanup(func() { _ = r.Close(context.Background()) })
	r.wantNone(diags)
	first, diags := r.Open(t.Context())
	r.wantNone(diags)
	r.wantValue(first.Values, want)
	return r
}

func (r *replacing) setClock(seconds int) {
	start, _ := time.Parse(time.RFC3339, tokenStart)
	r.clock.Set(start.Add(time.Duration(seconds) * time.Second))
}

func (r *replacing) wantNone(diags hcl.Diagnostics) {
	r.t.Helper()
	if len(diags) > 0 {
		r.t.Fatal(diags)
	}
}

func (r *replacing) wantValue(values []Value, want string) {
	r.t.Helper()
	if val, _ := values[0].Value.Unmark(); val.AsString() != want {
		r.t.Fatalf("the value is %q, want %q", val.AsString(), want)
	}
}

// ageToken moves the clock to nine seconds before the token's expiry. Its
// replacement has then begun, and has not yet run out of time.
func (r *replacing) ageToken() {
	r.tokens++
	r.setClock(30*r.tokens - 9)
}

func (r *replacing) next(want string) *Replacement {
	r.t.Helper()
	next, diags := r.NextValues(r.t.Context())
	r.wantNone(diags)
	r.wantValue(next.Values, want)
	return next
}

// await is bounded by the test's timeout.
func (r *replacing) await(done func() bool) {
	for !done() {
		time.Sleep(5 * time.Millisecond)
	}
}

func (r *replacing) journalSoFar() fakeprovider.Journal {
	journal, err := fakeprovider.ReadJournal(filepath.Join(r.dir, "journal"))
	if err != nil {
		r.t.Fatal(err)
	}
	return journal
}

// awaitProcesses waits until exactly n of the processes in the journal are left.
func (r *replacing) awaitProcesses(n int) {
	r.await(func() bool { return len(slices.DeleteFunc(r.journalSoFar().PIDs(), hasEnded)) == n })
}

func hasEnded(pid int) bool {
	p, err := os.FindProcess(pid)
	if err != nil {
		return true
	}
	defer p.Release() //nolint:errcheck // the handle is only looked at
	return p.Signal(syscall.Signal(0)) != nil
}

// loginThroughToken has a provider that is configured from the token.
const loginThroughToken = `
	ephemeral "fake_lease" "token" { name = "token" }
	provider "fake" {
	  alias = "inner"
	  token = "token-${ephemeral.fake_lease.token.id}"
	}
	ephemeral "fake_lease" "login" {
	  provider = fake.inner
	  name     = "login-${ephemeral.fake_lease.token.id}"
	}
`

func TestReplacementReachesEveryKindOfDependent(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, `
		ephemeral "fake_lease" "token" { name = "token" }
		provider "fake" { alias = "other" }
		locals { id = ephemeral.fake_lease.token.id }
		data "fake_echo" "read" {
		  provider = fake.other
		  input    = "data-${local.id}"
		}
		module "m" {
		  source    = "./m"
		  count     = 2
		  providers = { fake = fake.other }
		  in        = data.fake_echo.read.output
		}
		ephemeral "fake_lease" "apart" {
		  provider = fake.other
		  name     = "apart"
		}
	`, `"${(module.m[*].out)[1]} ${ephemeral.fake_lease.apart.name}"`, "module-data-1 apart", func(req *Request) {
		if err := os.Mkdir(filepath.Join(req.Dir, "m"), 0o700); err != nil {
			t.Fatal(err)
		}
		rewrite(t, req.Dir, "m/main.tf", `
			variable "in" { ephemeral = true }
			ephemeral "fake_lease" "inner" {
			  name  = "inner"
			  input = "module-${var.in}"
			}
			output "out" {
			  value     = ephemeral.fake_lease.inner.output
			  ephemeral = true
			}
		`)
	})
	for generation := 2; generation <= 3; generation++ {
		r.ageToken()
		next := r.next(fmt.Sprintf("module-data-%d apart", generation))
		const want = "[ephemeral.fake_lease.token module.m[0].ephemeral.fake_lease.inner module.m[1].ephemeral.fake_lease.inner]"
		if got := fmt.Sprint(next.Replaced); got != want {
			t.Errorf("replaced %s", got)
		}
		r.wantNone(next.Release(t.Context()))
	}
	r.wantNone(r.Close(t.Context()))
	journal := r.journal()
	if got := strings.Join(journal.Names("closed")[:6], " "); got != "inner inner token inner inner token" {
		t.Errorf("closed %s", got)
	}
	if reads, opens := len(journal.Only("read")), len(journal.Only("open")); reads != 3 || opens != 10 {
		t.Errorf("%d reads and %d opens", reads, opens)
	}
}

func TestProviderConfiguredFromAReplacedLease(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, loginThroughToken, "ephemeral.fake_lease.login.provider_token", "token-1", nil)
	for generation := 2; generation <= 3; generation++ {
		r.ageToken()
		next := r.next(fmt.Sprint("token-", generation))
		r.awaitProcesses(3) // the old login's is kept until that has closed
		r.wantNone(next.Release(t.Context()))
		r.awaitProcesses(2)
	}
	if got := r.Scrub("secret-login-2 secret-login-3"); strings.Contains(got, "secret-login-3") || !strings.Contains(got, "secret-login-2") {
		t.Errorf("only the open generation should be scrubbed: %s", got)
	}
	r.wantNone(r.Close(t.Context()))
	if got := strings.Join(r.journal().Names("closed"), " "); got != "login-1 token login-2 token login-3 token" {
		t.Errorf("closed %s", got)
	}
	if next, diags := r.NextValues(t.Context()); next != nil || diags != nil {
		t.Errorf("after Close: %v, %v", next, diags)
	}
}

func TestOldGenerationThatFailsToClose(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, strings.Replace(loginThroughToken, "provider = fake.inner", `provider = fake.inner
		close {
		  outcome = ephemeral.fake_lease.token.id == "2" ? "fail" : null
		  message = "cannot revoke secret-login-2"
		}`, 1), "ephemeral.fake_lease.login.name", "login-1", func(req *Request) {
		req.Tracker = append(req.Tracker, ephemeral.WithCloseRetries(0))
	})
	r.ageToken()
	r.next("login-2")
	r.ageToken()
	diags := r.next("login-3").Release(t.Context())
	if text := printed(t, r.Engine, diags); !strings.Contains(text, "cannot revoke") || strings.Contains(text, "secret-login-2") {
		t.Errorf("got %s", text)
	}
	r.awaitProcesses(2) // under the cap no further Close will come, so its process is let go
	if got := r.Scrub("secret-login-2"); got == "secret-login-2" {
		t.Error("the secret of a lease that still works has been forgotten")
	}
}

func TestSuccessorThatFailsItsPostcondition(t *testing.T) {
	t.Parallel()
	failed := make(chan struct{})
	r := openReplacing(t, `
		ephemeral "fake_lease" "token" {
		  name = "token"
		  lifecycle {
		    postcondition {
		      condition     = self.id != "2"
		      error_message = "Not this one."
		    }
		  }
		}
	`, "ephemeral.fake_lease.token.id", "1", func(req *Request) {
		req.Tracker = append(req.Tracker, ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
			if e.Kind == ephemeral.EventReplaceRetrying {
				close(failed)
			}
		}))
	})
	r.ageToken()
	<-failed
	r.setClock(23)
	diags := r.next("3").Release(t.Context())
	if len(diags) != 1 || diags.HasErrors() || !strings.Contains(diags[0].Detail, "Not this one.") {
		t.Errorf("got %v", diags)
	}
	r.wantNone(r.Close(t.Context()))
	r.journal()
}

func TestValuesAreTriedAgainAfterAnError(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, `ephemeral "fake_lease" "token" {}`, `file("${path.module}/${ephemeral.fake_lease.token.id}.txt")`, "one",
		func(req *Request) { rewrite(t, req.Dir, "1.txt", "one") })
	r.ageToken()
	if next, diags := r.NextValues(t.Context()); next != nil || !diags.HasErrors() {
		t.Fatalf("got %v, %v", next, diags)
	}
	rewrite(t, r.dir, "2.txt", "two")
	r.wantNone(r.next("two").Release(t.Context()))
}

func TestHungDataSourceIsGivenUpForAnotherTry(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		ephemeral "fake_lease" "token" { expires_after = "6s" }
		data "fake_echo" "d" {
		  input = ephemeral.fake_lease.token.id
		  delay = ephemeral.fake_lease.token.id == "2" ? "1h" : null
		}
	`, "data.fake_echo.d.output")
	e, _ := Load(req)
	e.EnableReplacement(func(Uses) bool { return true })
	r := &replacing{Engine: e, t: t}
	t.Cleanup(func() { _ = e.Close(context.Background()); journal() })
	_, diags := e.Open(t.Context())
	r.wantNone(diags)
	r.wantNone(e.Replace(t.Context(), e.Leases()[0].Addr))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // far less than a call's own limit
	defer cancel()
	next, diags := e.NextValues(ctx)
	if next == nil {
		t.Fatalf("the hung read held up every later value: %v", diags)
	}
}

func TestCloseDuringAReplacementIsNoError(t *testing.T) {
	t.Parallel()
	for name, slow := range map[string]string{
		"opening": `open { delay = ephemeral.fake_lease.token.id == "1" ? "0s" : "300ms" }`,
		"reading": `input = data.fake_echo.slow.output`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			begun := make(chan struct{})
			r := openReplacing(t, strings.Replace(loginThroughToken, "provider = fake.inner", "provider = fake.inner\n"+slow, 1)+`
				data "fake_echo" "slow" { delay = ephemeral.fake_lease.token.id == "1" ? "0s" : "1h" }
			`, "ephemeral.fake_lease.login.name", "login-1", func(req *Request) {
				req.Tracker = append(req.Tracker, ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
					if e.Kind == ephemeral.EventReplacing && e.Addr.Resource.Resource.Name == "login" {
						close(begun)
					}
				}))
			})
			r.ageToken()
			<-begun
			r.awaitProcesses(map[string]int{"opening": 3, "reading": 2}[name])
			r.wantNone(r.Close(t.Context()))
			r.journal()
			r.awaitProcesses(0)
		})
	}
}

func TestReplacementReadsFilesAgain(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, `
		locals { secret = file("secret") }
		provider "fake" { token = file("secret") }
		ephemeral "fake_lease" "token" { input = local.secret }
	`, `"${ephemeral.fake_lease.token.output} ${ephemeral.fake_lease.token.provider_token}"`, "old old",
		func(req *Request) {
			rewrite(t, req.Dir, "secret", "old")
			// The successor's process counts its leases from 1 again.
			req.Expires[0].Expr = `timeadd("` + tokenStart + `", self.output == "old" ? "30s" : "1h")`
		})
	rewrite(t, r.dir, "secret", "new")
	r.ageToken()
	r.wantNone(r.next("new new").Release(t.Context()))
	r.wantNone(r.Close(t.Context()))
	r.journal()
}

func TestLeaseID(t *testing.T) {
	t.Parallel()
	with := func(id cty.Value) cty.Value {
		return cty.ObjectVal(map[string]cty.Value{"lease_id": id}).Mark(marks.Ephemeral)
	}
	if got := leaseID(with(cty.StringVal("db/1").Mark(marks.Sensitive))); got != "db/1" {
		t.Errorf("got %q", got)
	}
	for _, result := range []cty.Value{cty.EmptyObjectVal, with(cty.NullVal(cty.String)), with(cty.Zero)} {
		if got := leaseID(result); got != "" {
			t.Errorf("%#v gives %q", result, got)
		}
	}
}
