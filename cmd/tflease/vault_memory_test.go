//go:build linux && integration

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/testing/testbed"
)

// testMemoryIsFlat renews 1,000 leases every five seconds. A stand-in for Vault
// answers, since the real one would need the processor for itself.
func testMemoryIsFlat(t *testing.T) {
	const (
		warmUp, renewals = 4000, 20000
		allowedKiB       = 4 << 10 // about 200 bytes for each renewal
	)
	var opened, renewed atomic.Int64
	vault := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1/creds":
			fmt.Fprintf(w, `{"lease_id":"creds/%d","lease_duration":15,"renewable":true,"data":{"password":"password-%[1]d"}}`, opened.Add(1))
		case "/v1/sys/leases/renew":
			renewed.Add(1)
			fmt.Fprint(w, `{"lease_duration":15,"renewable":true}`)
		}
	}))
	defer vault.Close()
	r := &vaultRoot{t: t, dir: t.TempDir()}
	r.env = append(testbed.Environ(t), "VAULT_ADDR="+vault.URL, "VAULT_TOKEN=token", "TFLEASE_TEST_ROOT="+r.dir)
	r.write("main.tf", `
		ephemeral "tflease_vault_secret" "db" {
		  count = 1000
		  path  = "creds"
		}`)
	tflease := r.start("tflease", "run", "-quiet", "-target=ephemeral.tflease_vault_secret.db", "--", "sh", "-c", "until test -e over; do sleep 0.5; done")

	// The least over a whole round of renewals leaves out what is waiting to be collected.
	leastAfter := func(n int64) map[proc.ID]int {
		for next := int64(0); next < n; next += 1000 {
			r.await("renewals", func() bool { return renewed.Load() >= next })
		}
		least, began := map[proc.ID]int{}, time.Now()
		r.await("renewals", func() bool {
			for _, id := range r.processes().Members() {
				if size := anonymousKiB(id); size > 0 && (least[id] == 0 || size < least[id]) {
					least[id] = size
				}
			}
			time.Sleep(200 * time.Millisecond)
			return renewed.Load() >= n && time.Since(began) >= 5*time.Second
		})
		return least
	}
	before, after := leastAfter(warmUp), leastAfter(warmUp+renewals)
	r.write("over", "")
	r.succeeds(tflease)

	measured := 0
	for id, size := range after {
		if before[id] > 2<<10 { // not the job's shell
			measured++
			t.Logf("process %d went from %d to %d KiB", id.PID, before[id], size)
			if size-before[id] > allowedKiB {
				t.Errorf("process %d grew by %d KiB over %d renewals", id.PID, size-before[id], renewals)
			}
		}
	}
	if measured < 3 {
		t.Errorf("%d processes were measured, want the host, the guardian and the provider", measured)
	}
}

// anonymousKiB is the memory of a process, less its files. It is zero for one that has ended.
func anonymousKiB(id proc.ID) (size int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", id.PID))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, _ = fmt.Sscan(rest, &size)
	return size
}
