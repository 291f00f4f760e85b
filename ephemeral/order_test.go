package ephemeral_test

import (
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
)

func (w *world) closeInstances(name string) hcl.Diagnostics {
	return w.CloseInstances(w.t.Context(), block(name))
}

func (w *world) startClosing(name string) func() hcl.Diagnostics {
	return async(func() hcl.Diagnostics { return w.closeInstances(name) })
}

// openChain opens a token through a login through a tunnel. Each takes two seconds
// to close, and warns with its name.
func (w *world) openChain() {
	var inputs []string
	for _, name := range []string{"tunnel", "login", "token"} {
		w.open(name, spec{dependsOn: inputs, close: takes(2*second, warning(name))})
		inputs = []string{name}
	}
}

func TestC5CallsInTurnLeaveInputsToTheLastDependent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.openChain()
		w.open("other", spec{dependsOn: []string{"tunnel"}, renewIn: minute})
		w.wantDiags(w.closeInstances("tunnel"))
		w.wantDiags(w.closeInstances("login"))
		w.wantTime(2 * second)
		w.wantState("login", isLive)
		w.wantDiags(w.closeInstances("token"), "warning provider login: login", "warning provider token: token")
		w.at(minute)
		w.wantState("tunnel", isLive)
		w.wantDiags(w.closeInstances("other"), "warning provider tunnel: tunnel")
		w.wantCalls("2s close token", "4s close login", "1m0s renew other", "1m0s close other", "1m0s close tunnel")
		w.wantDiags(w.close())
	})
}

func TestC5CallsSideBySideEachCloseTheirOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.openChain()
		tunnel, again, login := w.startClosing("tunnel"), w.startClosing("tunnel"), w.startClosing("login")
		w.at(second - 1)
		w.wantDiags(w.closeInstances("token"), "warning provider token: token")
		w.wantDiags(login(), "warning provider login: login")
		w.wantTime(5*second - 1)
		w.wantDiags(again())
		w.wantTime(7*second - 1)
		w.wantDiags(tunnel(), "warning provider tunnel: tunnel")
		w.wantCalls("999.999999ms close token", "2.999999999s close login", "4.999999999s close tunnel")
		w.wantDiags(w.close())
	})
}

func TestC5OrderHoldsAcrossAWaitingCall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.openChain()
		w.wantDiags(w.closeInstances("tunnel"))
		login := w.startClosing("login")
		w.wantDiags(w.closeInstances("token"), "warning provider token: token", "warning provider tunnel: tunnel")
		w.wantDiags(login(), "warning provider login: login")
		w.wantCalls("1s close token", "3s close login", "5s close tunnel")
		w.wantDiags(w.close())
	})
}

func TestC5TheWaitForDependentsCountsTowardsTheBound(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("tunnel", spec{close: w.hangClose})
		w.open("login", spec{dependsOn: []string{"tunnel"}})
		tunnel := w.startClosing("tunnel")
		w.at(second / 2)
		w.wantDiags(w.closeInstances("login"))
		if !tunnel().HasErrors() {
			t.Error("no error")
		}
		w.wantTime(30 * second)
		_ = w.close()
	})
}

func TestC5CloseTakesWhatWaitsForDependents(t *testing.T) {
	inWorld(t, func(w *world) {
		w.openChain()
		w.wantDiags(w.closeInstances("tunnel"))
		login := w.startClosing("login")
		w.wantDiags(w.close(), "warning provider login: login", "warning provider token: token", "warning provider tunnel: tunnel")
		w.wantDiags(login())
		w.wantCalls("1s close token", "3s close login", "5s close tunnel")
	})
}

func TestC5CyclesHoldNothingOpen(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("a", spec{dependsOn: []string{"a", "b"}})
		w.open("b", spec{dependsOn: []string{"a"}})
		w.wantDiags(w.closeInstances("a"))
		w.wantCalls("0s close a")
		w.wantDiags(w.close())
	})
}

func TestC5AnInputThatWaitsIsStillReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, lastsForEver)
		w.replaceable("b", spec{dependsOn: []string{"a"}}, nil)
		w.wantDiags(w.closeInstances("a"))
		w.wantDiags(w.release(w.wantWave(40*second, "a b")))
		w.takeLines()
		w.wantDiags(w.closeInstances("b"))
		w.wantCalls("40s close b1", "40s close a1")
		w.wantDiags(w.close())
	})
}

func TestR2RegistrationWhileTheAddressWaitsForDependents(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("tunnel", spec{private: "old"})
		w.open("login", spec{dependsOn: []string{"tunnel"}})
		w.wantDiags(w.closeInstances("tunnel"))
		w.open("tunnel", spec{private: "new"})
		w.wantDiags(w.closeInstances("login"))
		w.wantState("tunnel", isLive)
		w.at(time.Hour)
		w.wantDiags(w.close())
		w.wantCalls("1s close login", "1s close tunnel old", "1h0m0s close tunnel new")
	})
}

func TestC5CloseKeepsInputsOpenUnderACycleThatAnotherCallIsClosing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("tunnel", spec{})
		w.open("login", spec{dependsOn: []string{"login", "tunnel"}, close: takes(second, nil)})
		login := w.startClosing("login")
		w.wantDiags(append(w.close(), login()...))
		w.wantCalls("0s close login", "1s close tunnel")
	})
}
