package run

import (
	"context"
	"os"
	"testing"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// replaceTokenWhileOpening has the token replaced before the opening goes past
// the data source named slow.
func replaceTokenWhileOpening(req *Request) {
	r := &replacing{clock: newJumpingClock()}
	r.setClock(0)
	replaced := make(chan struct{})
	req.Tracker = []ephemeral.Option{
		ephemeral.WithClock(r.clock),
		ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
			if e.Kind == ephemeral.EventReplaced && e.Addr.Resource.Resource.Name == "token" {
				close(replaced)
			}
		}),
	}
	req.Hooks.Start = func(addr addrs.AbsResourceInstance) {
		if addr.Resource.Resource.Name == "slow" {
			r.ageToken()
			<-replaced
		}
	}
}

func TestOpenGivesALeaseThatWasReplacedMeanwhile(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, `
		ephemeral "fake_lease" "token" { name = "token" }
		data "fake_echo" "slow" { input = "data-${ephemeral.fake_lease.token.id}" }
	`, `"${ephemeral.fake_lease.token.id} ${data.fake_echo.slow.output}"`, "2 data-2", replaceTokenWhileOpening)
	r.wantNone(r.Close(t.Context()))
	r.journal()
}

func TestProviderStartedForAReplacementWhileOpeningIsWatched(t *testing.T) {
	t.Parallel()
	lost := make(chan string, 1)
	r := openReplacing(t, `
		ephemeral "fake_lease" "token" { name = "token" }
		data "fake_echo" "slow" { input = ephemeral.fake_lease.token.id }
		provider "fake" {
		  alias = "inner"
		  token = "token-${ephemeral.fake_lease.token.id}"
		}
		ephemeral "fake_lease" "login" {
		  provider = fake.inner
		  name     = "login"
		  input    = data.fake_echo.slow.output
		}
	`, "ephemeral.fake_lease.login.provider_token", "token-2", func(req *Request) {
		replaceTokenWhileOpening(req)
		req.Tracker = append(req.Tracker, ephemeral.WithCloseRetries(0)) // a fresh process does not know the lease
		req.Hooks.ProviderLost = func(name string, _ hcl.Diagnostics) { lost <- name }
	})
	journal := r.journalSoFar()
	login, err := os.FindProcess(journal.Only("open")[2].PID) // after the two tokens
	if err != nil {
		t.Fatal(err)
	}
	if err := login.Kill(); err != nil {
		t.Fatal(err)
	}
	if name := <-lost; name != "fake.inner" { // the test's timeout bounds this
		t.Errorf("lost %s", name)
	}
}
