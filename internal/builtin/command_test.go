//go:build unix

package builtin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

const commandSecret = "tflease_command"

// A workDir is where a test's programs run.
type workDir struct {
	t    *testing.T
	path string
}

func newWorkDir(t *testing.T) (workDir, *host) {
	t.Parallel()
	return workDir{t, t.TempDir()}, newHost(t, commandSecret)
}

// block gives the arguments, then for each pair of name and script a list that
// runs that script here.
func (d workDir) block(arguments string, scripts ...string) string {
	body := fmt.Sprintf("dir = %q\n%s\n", d.path, arguments)
	for i := 0; i < len(scripts); i += 2 {
		body += fmt.Sprintf("%s = [\"sh\", \"-c\", %q]\n", scripts[i], scripts[i+1])
	}
	return body
}

func (d workDir) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.path, name))
	return string(text)
}

func (d workDir) holds(name, want string) {
	d.t.Helper()
	if got := d.read(name); got != want {
		d.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// await waits for a file to hold a whole line, and returns it.
func (d workDir) await(name string) string {
	for deadline := time.Now().Add(30 * time.Second); !strings.HasSuffix(d.read(name), "\n"); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Errorf("%s was not written", name)
			break
		}
	}
	return strings.TrimSpace(d.read(name))
}

func TestCommandText(t *testing.T) {
	d, h := newWorkDir(t)
	began := time.Now()
	r := h.open(d.block(`ttl = "1h", stdin = "in", env = { A = "a b" }`,
		"open", `printf '%s %s \r\n' "$(cat)" "$A"`, "renew", `cat >>log; echo chatter`, "close", `{ echo "$A"; cat; } >>log`))
	r.has("value", `"in a b "`).lasts(began, time.Hour, true)
	r = newHost(t, commandSecret).renew(r).lasts(began, time.Hour, true)
	fresh := newHost(t, commandSecret)
	fresh.close(r).succeeds()
	fresh.close(r).succeeds()
	d.holds("log", "in a b \na b\nin a b \n")
}

func TestCommandUsesNoShell(t *testing.T) {
	d, h := newWorkDir(t)
	h.close(h.open(d.block(`open = ["echo", "$(id); *", "'"]`)).has("value", `"$(id); * '"`).lastsForever()).succeeds()
}

func TestCommandEnvironment(t *testing.T) {
	t.Setenv("TF_PLUGIN_MAGIC_COOKIE", "cookie")
	t.Setenv("KEPT", "kept")
	t.Setenv("REMOVED", "removed")
	newHost(t, commandSecret).open(`open = ["sh", "-c", "echo $TF_PLUGIN_MAGIC_COOKIE $KEPT $REMOVED"], env = { REMOVED = null }`).has("value", `"kept"`)
}

func TestCommandJSON(t *testing.T) {
	d, h := newWorkDir(t)
	began := time.Now()
	opened := h.open(d.block(`format = "json"`,
		"open", `printf '\357\273\277{"value": {"n": 1, "s": ["x"]},\r\n "state": {"id": 1}, "expires_in": 90}'`,
		"renew", `cat >>log; cat answer`, "close", `cat >>log`))
	r := opened.has("value", `{"n":1,"s":["x"]}`).lasts(began, 90*time.Second, true)
	renew := func(answer string) reply {
		must(t, os.WriteFile(filepath.Join(d.path, "answer"), []byte(answer), 0o600))
		return h.renew(r)
	}
	r = renew(`{"state": "two", "expires_in": 30}`).lasts(began, 30*time.Second, true)
	r = renew("").lasts(began, 90*time.Second, true)
	r = renew(`{"expires_at": "2100-01-02T03:04:05+01:00"}`)
	if want := time.Date(2100, 1, 2, 2, 4, 5, 0, time.UTC); r.expiry().Sub(want).Abs() > time.Millisecond {
		t.Errorf("it expires at %v, want %v", r.expiry(), want)
	}
	renew(`{"state": "three", "value": "new"}`).fails("a renewal cannot change")

	// Terraform closes with the private data from Open.
	h.close(opened).succeeds()
	d.holds("log", "{\"id\":1}\ntwo\ntwo\ntwo\nthree\n")
}

func TestCommandWithoutExpiryWarns(t *testing.T) {
	d, h := newWorkDir(t)
	r := h.open(d.block(`format = "json"`, "open", `echo '{"value": 1}'`, "renew", "true")).lastsForever()
	if !strings.Contains(r.warnings, "will not be renewed") {
		t.Errorf("warnings are %q", r.warnings)
	}
}

func TestCommandWarnsOfNormalization(t *testing.T) {
	d, h := newWorkDir(t)
	for printed, warns := range map[string]bool{`e\314\201`: true, `\303\251`: false} {
		r := h.open(d.block("", "open", "printf '"+printed+"'")).has("value", "\"\u00e9\"")
		if strings.Contains(r.warnings, "NFC") != warns {
			t.Errorf("for %s, warnings are %q", printed, r.warnings)
		}
	}
}

func TestReachedLimit(t *testing.T) {
	start := time.Now()
	for _, c := range []struct {
		renewed, expiry time.Duration
		want            bool
	}{
		{20 * time.Minute, 80 * time.Minute, false},
		{20 * time.Minute, 70*time.Minute + time.Second, false},
		{20 * time.Minute, 70*time.Minute - time.Second, true},
		{20 * time.Minute, 60*time.Minute - time.Second, true},
		{20 * time.Minute, 30 * time.Minute, false}, // renewals are shorter than the first term
		{time.Second, 60 * time.Minute, false},      // too early to tell
	} {
		if got := reachedLimit(newTerm(start, time.Hour, true), start.Add(c.renewed), start.Add(c.expiry)); got != c.want {
			t.Errorf("renewed after %v until %v: got %t", c.renewed, c.expiry, got)
		}
	}
}

func TestCommandClosesWhatItCannotReturn(t *testing.T) {
	d, h := newWorkDir(t)
	for _, c := range []struct{ printed, want, closed string }{
		{`{"value": "hunter2", "expires": 5}`, "a member other than", "hunter2\n"},
		{`{"state": "hunter2"}`, `no "value"`, "hunter2\n"},
		{`{"value": "hunter2", "expires_in": "soon"}`, "not a number of seconds", "hunter2\n"},
		{`{"value": "hunter2", "expires_in": 1e30}`, "not a number of seconds", "hunter2\n"},
		{`{"value": "hunter2", "expires_at": "hunter2"}`, "RFC 3339", "hunter2\n"},
		{`{"value": "hunter2", "expires_at": "2001-01-01T00:00:00Z"}`, "passed already", "hunter2\n"},
		{`{"value": 1, "expires_in": 1, "expires_at": "x"}`, "both", "1\n"},
		{`{"state": 1, "value": ` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + "}", "levels deep", "1\n"},
		{`{"value": "hunter2"} {}`, "may be left open", ""},
		{`hunter2`, "not one JSON object", ""},
	} {
		_ = os.Remove(filepath.Join(d.path, "closed"))
		h.open(d.block(fmt.Sprintf(`format = "json", open = ["echo", %q]`, c.printed), "close", "cat >closed")).fails(c.want).hides("hunter2")
		d.holds("closed", c.closed)
	}
	h.open(d.block("", "open", `printf 'a\377'`, "close", "cat >closed")).fails("not UTF-8")
	d.holds("closed", "a\xff\n")
}

func TestCommandFailure(t *testing.T) {
	d, h := newWorkDir(t)
	h.open(d.block(`env = { KEY = "from-the-env" }, stdin = "from-stdin"`,
		"open", `echo '{"value": "from-stdout"}'; { echo first; seq 30000; printf '\377'; echo "$KEY $(cat) from-stdout last"; } >&2; exit 3`)).
		fails("sh ended with exit status 3. The end of its stderr:", "30000\n\uFFFD(sensitive value) (sensitive value) (sensitive value) last").
		hides("first", "from-", "\n29000\n")

	r := h.open(d.block(`ttl = "1h"`, "open", "echo the-state", "renew", "cat >&2; kill $$", "close", "cat >&2; test -e ok"))
	h.renew(r).fails("The renew command failed: sh ended with signal: terminated.").hides("the-state")
	h.close(r).fails("The close command failed: sh ended with exit status 1.").hides("the-state")
	must(t, os.WriteFile(filepath.Join(d.path, "ok"), nil, 0o600))
	h.close(r).succeeds()
}

func TestLaterFailuresHideWhatOpenKnew(t *testing.T) {
	d, h := newWorkDir(t)
	const complain = `{ cat given; echo " for the-value"; } >&2; exit 1`
	r := h.open(d.block(`format = "json", ttl = "1h", stdin = "from-stdin"`,
		"open", `cat >given; echo '{"value": {"key": "the-value"}, "state": "id"}'`, "renew", complain, "close", complain))
	fresh := newHost(t, commandSecret)
	fresh.renew(r).fails("(sensitive value) for (sensitive value)")
	fresh.close(r).fails("(sensitive value) for (sensitive value)")
}

// Only the host knows whether an argument is secret, and it looks for all of it.
func TestStderrIsNotCutInsideAnArgument(t *testing.T) {
	d, h := newWorkDir(t)
	for _, separator := range []string{" ", `\n`} {
		script := fmt.Sprintf(`printf 'head-and-tail%s%%0%dd' 7 >&2; exit 1`, separator, shownStderr-len("and-tail "))
		h.open(d.block("", "open", script)).fails("0007").hides("and-tail")
	}
}

func TestCommandOutputIsCapped(t *testing.T) {
	d, h := newWorkDir(t)
	h.open(d.block(`open = ["yes"]`)).fails("yes printed more than 1 MiB")
	h.close(h.open(d.block(`open = ["true"]`, "close", "head -c 2000000 /dev/zero")).succeeds()).succeeds()
}

func TestCommandTimeout(t *testing.T) {
	d, h := newWorkDir(t)
	h.open(d.block(`open = ["sleep", "600"], timeout = "10ms"`)).fails("sleep was killed with its children: it did not end within 10ms.")
}

func TestHungCommandIsKilledWithItsChildren(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows a process's descendants")
	}
	d, h := newWorkDir(t)
	var cancel context.CancelFunc
	h.ctx, cancel = context.WithCancel(h.ctx)
	go func() {
		defer cancel()
		d.await("pids")
	}()
	h.open(d.block("", "open", `trap '' TERM; env -i sleep 600 & orphan=$(setsid sleep 600 >/dev/null & echo $!); echo $$ $! $orphan >pids; wait`)).fails("was killed")
	for field := range strings.FieldsSeq(d.await("pids")) {
		pid, err := strconv.Atoi(field)
		must(t, err)
		if id := proc.Identify(pid); id.Running() {
			id.Signal(os.Kill)
			t.Errorf("process %d of %s lived on", pid, d.read("pids"))
		}
	}
}

func TestCommandMayLeaveATunnel(t *testing.T) {
	d, h := newWorkDir(t)
	r := h.open(d.block("", "open", `mkfifo go; (read _ <go; echo log >&2; echo alive >survived) & echo port`, "close", "echo >go"))
	h.close(r.has("value", `"port"`)).succeeds()
	d.await("survived")
}

func TestCloseWaitsForRenew(t *testing.T) {
	d, h := newWorkDir(t)
	r := h.open(d.block(`format = "json", ttl = "1h"`, "open", `mkfifo go; echo '{"value": "old"}'`,
		"renew", `echo >renewing; read _ <go; echo '{"state": "new"}'`, "close", "cat >closed"))
	renewed := make(chan reply)
	go func() { renewed <- h.renew(r) }()
	d.await("renewing")

	impatient := *h
	var cancel context.CancelFunc
	impatient.ctx, cancel = context.WithCancel(h.ctx)
	cancel()
	impatient.close(r).fails("Lease is busy")

	must(t, os.WriteFile(filepath.Join(d.path, "go"), []byte("\n"), 0o600))
	h.close(r).succeeds()
	(<-renewed).succeeds()
	d.holds("closed", "new\n")
}

func TestCommandValidation(t *testing.T) {
	d, h := newWorkDir(t)
	h.validate(`open = [unknown], renew = unknown, close = ["x", unknown], format = unknown, env = { A = unknown }, timeout = unknown`).succeeds()
	h.validate(d.block(`ttl = "1m"`, "open", "echo >ran", "renew", "echo >ran", "close", "echo >ran")).succeeds()
	for body, want := range map[string]string{
		`open = []`:                           "must begin with a program",
		`open = ["x"], close = [""]`:          "must begin with a program",
		`open = ["x", null]`:                  "Element 1 is null",
		`open = ["x"], format = "yaml"`:       "Invalid format",
		`open = ["x"], ttl = "15"`:            "Invalid ttl",
		`open = ["x"], timeout = "0s"`:        "Invalid timeout",
		`open = ["x"], renew = ["x"]`:         "Nothing says when",
		`open = ["x"], env = { "A=B" = "c" }`: "Invalid env",
	} {
		h.validate(body).fails(want)
	}
	h.open(d.block(`close = ["./missing"]`, "open", "echo >ran")).fails(`Invalid close: Nothing was run, because "./missing" cannot be run`)
	h.open(`open = ["login --password hunter2"]`).fails("no shell reads the list").hides("hunter2")
	h.open(`open = ["true"], dir = "missing"`).fails("true could not be started", "missing")
	d.holds("ran", "")
}

func TestLedgerForgetsClosedLeases(t *testing.T) {
	var g ledger[commandLease]
	for i := range 3 * closedRemembered {
		e, err := g.acquire(t.Context(), strconv.Itoa(i), &commandLease{})
		must(t, err)
		g.markClosed(e)
		e.release()
	}
	if len(g.entries) != closedRemembered {
		t.Errorf("%d leases are remembered, want %d", len(g.entries), closedRemembered)
	}
}
