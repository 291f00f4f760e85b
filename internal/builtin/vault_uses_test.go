package builtin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A limitedVault has one token with num_uses, and runs on virtual time. A
// request's query may say how long it is on its way there and back.
type limitedVault struct {
	mu           sync.Mutex
	left, issued int
	denied       string // the requests whose path has this, which spend a use all the same
}

func (v *limitedVault) RoundTrip(r *http.Request) (*http.Response, error) {
	travel := func(way string) {
		delay, _ := time.ParseDuration(r.URL.Query().Get(way))
		time.Sleep(time.Millisecond + delay)
	}
	travel("there")
	defer travel("back")
	v.mu.Lock()
	defer v.mu.Unlock()
	w, name := httptest.NewRecorder(), path.Base(r.URL.Path)
	if name == "login" {
		fmt.Fprintf(w, `{"auth":{"client_token":"t","num_uses":%d}}`, v.left)
		return answerTo(r, w), nil
	}
	if v.left == 0 {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"errors":["invalid token"]}`)
		return answerTo(r, w), nil
	}
	v.left--
	switch {
	case v.denied != "" && strings.Contains(r.URL.Path, v.denied):
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"errors":["permission denied"]}`)
	case name == "lookup-self" && v.left == 0:
		fmt.Fprint(w, `{"data":{"id":"t","num_uses":-1}}`)
	case name == "lookup-self":
		fmt.Fprintf(w, `{"data":{"id":"t","num_uses":%d}}`, v.left)
	case name == "lease":
		v.issued++
		fmt.Fprintf(w, `{"lease_id":"lease/%d","lease_duration":3600}`, v.issued)
	}
	return answerTo(r, w), nil
}

func (v *limitedVault) has(t *testing.T, want int) {
	t.Helper()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.left != want {
		t.Errorf("the token has %d uses left, want %d", v.left, want)
	}
}

func withUses(t *testing.T, uses int, test func(*testing.T, *limitedVault, *host)) {
	synctest.Test(t, func(t *testing.T) {
		v := &limitedVault{left: uses}
		test(t, v, newVirtualHost(t, v))
	})
}

func (h *host) read(path string) reply { return h.open(fmt.Sprintf(`token = "t", path = %q`, path)) }

// readSoon begins an Open, and returns once that is on its way.
func (h *host) readSoon(path string) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- h.read(path) }()
	synctest.Wait()
	return done
}

const logIn = `token = "", path = "auth/approle/login", write = {}`

func TestOpenLeavesTheLastUseToALeaseOnItsWay(t *testing.T) {
	withUses(t, 2, func(t *testing.T, v *limitedVault, h *host) {
		h.open(logIn).succeeds()
		lease := h.readSoon("lease?back=1s")
		h.read("kv").fails("one use left")
		v.has(t, 1)
		h.close((<-lease).succeeds()).succeeds()
	})
	withUses(t, 2, func(t *testing.T, v *limitedVault, h *host) {
		h.open(logIn).succeeds()
		first := h.readSoon("kv?back=1s")
		h.read("kv").succeeds() // No lease needs it.
		(<-first).succeeds()
		v.has(t, 0)
	})
}

func TestLookCountsTheOpensThatOverlapIt(t *testing.T) {
	for _, overlapping := range []string{"kv?there=500ms", "kv?back=500ms", "kv?back=30s"} {
		withUses(t, 5, func(t *testing.T, v *limitedVault, h *host) {
			other := h.readSoon(overlapping)
			h.read("lease").succeeds()
			(<-other).succeeds()
			h.read("kv").succeeds()
			h.read("kv").fails("one use left")
			v.has(t, 1)
		})
	}
}

func TestOpenFailsIfAnotherHasSpentItsToken(t *testing.T) {
	withUses(t, 3, func(t *testing.T, v *limitedVault, h *host) {
		other := h.readSoon("kv?there=500ms")
		h.read("lease").fails("num_uses")
		<-other
		v.has(t, 0)
	})
}

func TestLoginIsNotCountedAsAUse(t *testing.T) {
	withUses(t, 4, func(t *testing.T, v *limitedVault, h *host) {
		h.read("lease").succeeds()
		h.open(`token = "t", path = "auth/approle/login", write = {}`).succeeds()
		h.read("kv").succeeds()
		v.has(t, 1)
	})
}

func TestLastUseBelongsToTheNewestLease(t *testing.T) {
	withUses(t, 4, func(t *testing.T, v *limitedVault, h *host) {
		old, successor := h.read("lease").succeeds(), h.read("lease").succeeds()
		h.close(old).fails("would end a newer lease")
		v.has(t, 1)

		closed := make(chan reply)
		go func() { closed <- h.close(old) }()
		synctest.Wait()
		h.close(successor).succeeds()
		(<-closed).succeeds()
		v.has(t, 0)
	})
}

// Without the right to revoke, a Close takes two denials, a look at the token, a renewal and a look at the lease.
func TestNoRequestOfACloseEndsANewerLease(t *testing.T) {
	for spare := 1; spare <= 4; spare++ {
		withUses(t, 4+spare, func(t *testing.T, v *limitedVault, h *host) {
			v.denied = "revoke"
			old := h.read("lease").succeeds()
			h.read("lease").succeeds()
			if closed := h.close(old); spare == 4 {
				closed.succeeds()
			} else {
				closed.fails("one use left")
			}
			v.has(t, 1)
		})
	}
}
