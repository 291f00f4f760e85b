//go:build integration && linux

package run

import (
	"fmt"
	"os"
	"runtime"
	"testing"
)

// Every generation has a provider process of its own.
func TestIntegrationThousandGenerationsAreFlat(t *testing.T) {
	r := openReplacing(t, loginThroughToken, "ephemeral.fake_lease.login.provider_token", "token-1", nil)
	type usage struct{ heap, descriptors, goroutines int }
	after := func(generations int) usage {
		for range generations {
			r.ageToken()
			r.wantNone(r.next(fmt.Sprint("token-", r.tokens+1)).Release(t.Context()))
		}
		r.awaitProcesses(2)
		descriptors, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Fatal(err)
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&m)
		return usage{int(m.HeapAlloc), len(descriptors), runtime.NumGoroutine()}
	}
	early, late := after(50), after(1000)
	t.Logf("after 50 generations %+v, after 1,000 more %+v", early, late)
	// The margins are for the last provider, whose stop may not have ended.
	if late.heap > early.heap+256<<10 || late.descriptors > early.descriptors+10 || late.goroutines > early.goroutines+20 {
		t.Error("something grows with the generations")
	}
	r.wantNone(r.Close(t.Context()))
	r.journal()
}
