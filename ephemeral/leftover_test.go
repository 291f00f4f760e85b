package ephemeral_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
)

// lastCall returns when the last of calls that ends in suffix was made, or -1.
func lastCall(calls []string, suffix string) time.Duration {
	for _, call := range slices.Backward(calls) {
		if at, _, _ := strings.Cut(call, " "); strings.HasSuffix(call, suffix) {
			d, _ := time.ParseDuration(at)
			return d
		}
	}
	return -1
}

// releaseDuringOutage replaces a login and a key that was opened from it at 40 s,
// and releases them while the key cannot be closed.
func (w *world) releaseDuringOutage(key spec) {
	w.t.Helper()
	key.dependsOn = []string{"login"}
	w.replaceable("login", spec{expiry: minute}, lastsForEver)
	w.replaceable("key", key, lastsForEver)
	diags := w.release(w.wantWave(40*second, "key login"))
	if len(diags) == 0 || diags.HasErrors() || !strings.HasSuffix(diags[0].Detail, "Close will be called again.") {
		w.t.Errorf("Release gave %v", diags)
	}
}

func TestC8OldGenerationIsRetriedAndKeepsItsInputs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.releaseDuringOutage(spec{close: w.downUntil(time.Hour)})
		w.at(2 * time.Hour)
		calls := w.takeLines()
		key, login := lastCall(calls, "close key0"), lastCall(calls, "close login0")
		if key < time.Hour || key > time.Hour+32*second || login != key {
			t.Errorf("the key was closed at %v, and the login at %v", key, login)
		}
		diags := w.close()
		if len(diags) != 1 || diags.HasErrors() {
			t.Errorf("got %v", diags)
		}
	})
}

func TestC8HungOldGenerationKeepsItsInputs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.releaseDuringOutage(spec{close: w.hangClose})
		w.at(10 * minute)
		if at := lastCall(w.takeLines(), "close login0"); at >= 0 {
			t.Errorf("the login was closed at %v", at)
		}
		if !w.close().HasErrors() || lastCall(w.takeLines(), "close login0") < 0 {
			t.Error("Close gave no error, or skipped the login")
		}
	})
}

func TestC8OldGenerationIsRetriedUntilItExpires(t *testing.T) {
	inWorld(t, func(w *world) {
		w.done = []string{}
		w.releaseDuringOutage(spec{expiry: 10 * minute, close: takes(0, failure("no"))})
		w.at(time.Hour)
		calls := w.takeLines()
		if key := lastCall(calls, "close key0"); key < 9*minute || key > 10*minute+30*second || lastCall(calls, "close login0") < key {
			t.Errorf("the key's last call was at %v, and the login's at %v", key, lastCall(calls, "close login0"))
		}
		w.wantNoError(w.close())
		if len(w.done) != 4 {
			t.Errorf("calls of Done: %q", w.done)
		}
	})
}

// The run may end during one of the tracker's own closes, or between two.
func TestC8CloseTakesOverAnOldGeneration(t *testing.T) {
	for end := 70 * second; end < 140*second; end += 1300 * time.Millisecond {
		inWorld(t, func(w *world) {
			w.releaseDuringOutage(spec{close: w.downUntil(end + 8*second)})
			w.at(end)
			w.wantNoError(w.close())
			calls := w.takeLines()
			if key := lastCall(calls, "close key0"); key < end+8*second || lastCall(calls, "close login0") != key {
				t.Errorf("ending at %v: %q", end, calls)
			}
		})
	}
}

func TestC8RetriesTakeFlatMemory(t *testing.T) {
	inWorld(t, func(w *world) {
		w.releaseDuringOutage(spec{close: takes(0, failure("no"))})
		heapAt := func(at time.Duration) int {
			w.at(at)
			w.takeLines()
			return heapInUse()
		}
		before := heapAt(time.Hour)
		if growth := heapAt(12*time.Hour) - before; growth > 100<<10 {
			t.Errorf("eleven hours took %d bytes", growth)
		}
		if diags := w.close(); len(diags) != 2 || !diags.HasErrors() {
			t.Errorf("got %v", diags)
		}
	})
}

func TestC8CloseTriesWhatCloseInstancesLeftOpen(t *testing.T) {
	inWorld(t, func(w *world) {
		w.done = []string{}
		w.open("tunnel", spec{})
		w.open("login", spec{dependsOn: []string{"tunnel"}, private: "p", close: w.downUntil(minute)})
		w.wantDiags(w.closeInstances("login"), "error provider login x18: 503")
		w.wantState("login", isAbsent)
		w.wantState("login[1]", isAbsent)
		w.takeLines()
		w.at(time.Hour)
		w.wantDiags(w.closeInstances("login"))
		w.wantDiags(w.close())
		if got := w.takeLines(); !slices.Equal(got, []string{"1h0m0s close login p", "1h0m0s close tunnel"}) {
			t.Errorf("got %q", got)
		}
		w.wantDone("1h0m0s login false", "1h0m0s tunnel false")
	})
}

func TestC8CloseMakesOnlyOneMoreCall(t *testing.T) {
	for want, fails := range map[string]func(*world) closeFunc{
		"error provider a: no":             func(*world) closeFunc { return takes(10*second-1, failure("no")) },
		"error timeout a: Close timed out": func(w *world) closeFunc { return w.hangClose },
	} {
		inWorld(t, func(w *world) {
			w.done = []string{}
			w.open("a", spec{close: fails(w)})
			_ = w.closeInstances("a")
			w.at(minute)
			w.takeLines()
			w.wantDiags(w.close(), want)
			w.wantCalls("1m0s close a")
			if took := time.Since(w.start) - minute; took > 11*second || len(w.done) != 1 || !strings.HasSuffix(w.done[0], "true") {
				t.Errorf("Close took %v, with the calls of Done %q", took, w.done)
			}
		})
	}
}

func TestC8WhatIsNeverSentAgain(t *testing.T) {
	for want, tc := range map[string]struct {
		close closeFunc
		opt   ephemeral.Option
	}{
		"error provider a: final":      {close: takes(0, finalFailure("final"))},
		"error panic a: Close crashed": {close: func(context.Context) hcl.Diagnostics { panic("no") }},
		"error provider a: capped":     {takes(0, failure("capped")), ephemeral.WithCloseRetries(0)},
	} {
		inWorld(t, func(w *world) {
			w.done = []string{}
			w.replaceable("a", spec{expiry: minute, close: tc.close}, lastsForEver)
			w.wantDiags(w.release(w.nextWave("a")), want)
			w.at(time.Hour)
			w.wantDiags(w.close())
			w.wantCalls("40s reopen a", "40s close a0", "1h0m0s close a1")
			w.wantDone("40s a0 true", "1h0m0s a1 false")
		}, tc.opt)
	}
}

func TestC8RejectedSuccessorIsClosedWithoutDelayingTheNext(t *testing.T) {
	inWorld(t, func(w *world) {
		reg, attempts := w.registration("a0", spec{expiry: minute}), 0
		reg.Reopen = func(context.Context) (registration, hcl.Diagnostics) {
			attempts++
			if attempts == 1 {
				return w.registration("half", spec{close: w.downUntil(10 * minute)}), failure("no")
			}
			return w.registration("a1", spec{}), nil
		}
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), reg))
		w.wantWave(41*second, "a")
		w.at(time.Hour)
		if at := lastCall(w.takeLines(), "close half"); at < 10*minute {
			t.Errorf("the last call was at %v", at)
		}
		w.wantNoError(w.close())
	}, steadyRetries()...)
}
