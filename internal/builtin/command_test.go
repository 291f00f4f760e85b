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
	"github.com/tflease/tflease/internal/host/wire"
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
		fails("sh ended with exit status 3. The end of its stderr:", "30000\n  \uFFFD(sensitive value) (sensitive value) (sensitive value) last").
		hides("first", "from-", " 29000\n")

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
	for _, timeout := range []string{"10ms", "1ns"} { // Starting a program may take longer than its timeout.
		h.open(d.block(fmt.Sprintf(`open = ["sleep", "600"], timeout = %q`, timeout))).fails("sleep was stopped with its children: it did not end within " + timeout + ".")
	}
}

func TestHungCommandIsKilledWithItsChildren(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows a process's descendants")
	}
	d, h := newWorkDir(t)
	d.cancelOnce(h, "pids")
	h.open(d.block("", "open", `trap '' TERM; env -i sleep 600 & orphan=$(setsid sleep 600 >/dev/null & echo $!); echo $$ $! $orphan >pids; wait`)).fails("was stopped")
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
		`open = null`:                         "cannot be null",
		`open = ["x"], value = 1`:             "cannot be set",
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

func TestCommandMarksAFinalFailure(t *testing.T) {
	d, h := newWorkDir(t)
	h.open(d.block("", "open", "exit 100")).failsForGood("exit status 100")
	r := h.open(d.block(`ttl = "1h"`, "open", "echo a", "renew", "echo revoked >&2; exit 100", "close", "exit 100"))
	h.renew(r).failsForGood("exit status 100", "revoked")
	h.close(r).failsForGood("exit status 100")
	h.open(d.block("", "open", "echo said >&2; echo '"+wire.FinalMark+"' >&2; exit 1")).fails("exit status 1")
}

func TestCommandIsIdentifiedByItsState(t *testing.T) {
	d, h := newWorkDir(t)
	id := func(value, state string) string {
		return h.open(d.block(fmt.Sprintf(`format = "json", open = ["echo", %q]`, `{"value": "`+value+`", "state": "`+state+`"}`))).terms().ID
	}
	if first := id("a", "hunter2"); first != id("b", "hunter2") || first == id("a", "other") || strings.Contains(first, "hunter2") {
		t.Errorf("the ID %q does not stand for the state", first)
	}
}

func TestFailedOpenDoesNotCloseTheLeaseThatItRepeats(t *testing.T) {
	d, h := newWorkDir(t)
	block := func(name, open string) string {
		return d.block(fmt.Sprintf(`format = "json", ttl = "1h", env = { NAME = %q }`, name),
			"open", open, "renew", `echo '{"state": "renewed"}'`, "close", `echo "$NAME $(cat)" >>closed`)
	}
	const valid = `echo '{"value": 1, "state": "first"}'`
	invalid := func(name, state string) {
		t.Helper()
		h.open(block(name, `echo '{"value": 1, "expires_in": -1, "state": "`+state+`"}'`)).fails("has passed")
	}
	h.open(block("a", valid)).succeeds()
	live := h.open(block("a", valid)).succeeds() // Its predecessor gets no Close.
	invalid("a", "first")
	stopped := *h
	d.cancelOnce(&stopped, "ready")
	stopped.open(block("a", valid+`; trap 'exit 0' TERM; sleep 600 & echo >ready; wait`)).fails("was stopped")
	live = h.renew(live).succeeds()
	invalid("a", "first")
	invalid("a", "renewed")
	invalid("b", "first") // Only its close program knows whether this is the same lease.
	d.holds("closed", "")

	invalid("a", "new")
	d.holds("closed", "a new\n")
	h.close(live).succeeds()
	d.holds("closed", "a new\na renewed\nb first\n")
	invalid("a", "first")
	d.holds("closed", "a new\na renewed\nb first\na first\n")
}

func TestSuccessorWithTheRenewedStateIsTheSameLease(t *testing.T) {
	d, h := newWorkDir(t)
	open := func(state string) reply {
		return h.open(d.block(`format = "json", ttl = "1h"`, "open", `echo '{"value": "`+state+`"}'`, "renew", `echo '{"state": "renewed"}'`))
	}
	first := open("first")
	h.renew(first).succeeds()
	if got, want := open("renewed").terms().ID, first.terms().ID; got != want {
		t.Errorf("its ID is %q, want %q", got, want)
	}
}

func TestRenewedStateMeansNothingToAnotherProgram(t *testing.T) {
	d, h := newWorkDir(t)
	open := func(name, state string) reply {
		return h.open(d.block(`format = "json", ttl = "1h"`, "open", `echo '{"value": "`+state+`"}'`, "renew", `echo '{"state": "2"}'`, "close", "echo "+name))
	}
	a, first, constant := open("a", "1"), open("b", "1"), open("c", "2")
	h.renew(a).succeeds()
	if open("c", "2").terms().ID != constant.terms().ID {
		t.Error("a repeated lease has a new ID, so it would be closed under its job")
	}
	if open("b", "2").terms().ID == first.terms().ID {
		t.Error("a new lease has its predecessor's ID, so that would never be closed")
	}
}

func TestFreshProcessKnowsTheLeasesThatItRenews(t *testing.T) {
	d, h := newWorkDir(t)
	block := func(open, closing string) string {
		return d.block(`format = "json", ttl = "1h"`, "open", open, "renew", "true", "close", closing)
	}
	fresh := newHost(t, commandSecret)
	live := fresh.renew(h.open(block(`echo '{"value": "key"}'`, "cat >closed"))).succeeds()
	fresh.open(block(`echo '{"state": "key"}'`, "cat >>closed; exit 100")).fails(`no "value"`)
	d.holds("closed", "")
	fresh.close(live).warns("may be left open")
	d.holds("closed", "key\nkey\n")
}

func TestExpiresInMayBeQuoted(t *testing.T) {
	d, h := newWorkDir(t)
	began := time.Now()
	h.open(d.block(`format = "json"`, "open", `echo '{"value": 1, "expires_in": "3599"}'`)).lasts(began, 3599*time.Second, false)
}

// cancelOnce ends the host's calls when the file is written.
func (d workDir) cancelOnce(h *host, file string) {
	var cancel context.CancelFunc
	h.ctx, cancel = context.WithCancel(h.ctx)
	go func() {
		defer cancel()
		d.await(file)
	}()
}

func TestOverrunningCommandMayCleanUp(t *testing.T) {
	d, h := newWorkDir(t)
	d.cancelOnce(h, "ready")
	h.open(d.block("", "open", `trap 'echo done >cleaned; exit 1' TERM; sleep 600 & echo >ready; wait`)).fails("was stopped")
	d.holds("cleaned", "done\n")
}

func TestStoppedCommandThatExitsWithZeroHasFailed(t *testing.T) {
	d, h := newWorkDir(t)
	d.cancelOnce(h, "ready")
	h.open(d.block("", "open", `trap 'echo late-key; exit 0' TERM; sleep 600 & echo >ready; wait`, "close", "cat >closed")).fails("was stopped")
	d.holds("closed", "late-key\n")
}

func TestInheritedSecretsStayOutOfErrors(t *testing.T) {
	for name, value := range map[string]string{
		"VAULT_TOKEN": "hvs.hidden", "PGPASSWORD": "hidden too", "DATABASE_URL": "pg://app:hidden-in-url@db/app", "GH": "hidden0a1b2c3d4e5f", "REGION": "eu-west-1",
	} {
		t.Setenv(name, value)
	}
	newHost(t, commandSecret).open(`open = ["sh", "-xc", "false \"$VAULT_TOKEN\" \"$PGPASSWORD\" $DATABASE_URL $GH $REGION"]`).
		fails("eu-west-1", "@db/app").hides("hidden")
}

func TestSlowOpenShowsItsStderr(t *testing.T) {
	d, h := newWorkDir(t)
	opened := make(chan reply)
	go func() {
		opened <- h.open(d.block(`env = { KEY = "hunter2-hunter2" }`, "open",
			`mkfifo go; echo "Using $KEY" >&2; printf 'Enter ABCD-1234: ' >&2; read _ <go; echo the-value >&2; echo the-value`))
	}()
	for _, want := range []string{"sh: Using (sensitive value)\n", "sh: Enter ABCD-1234: \n"} {
		select {
		case line := <-h.stderr:
			if line != wire.NoticeMark+want {
				t.Errorf("it showed %q, want %q", line, want)
			}
		case <-time.After(30 * time.Second):
			t.Errorf("it did not show %q", want)
		}
	}
	must(t, os.WriteFile(filepath.Join(d.path, "go"), []byte("\n"), 0o600))
	(<-opened).has("value", `"the-value"`)
	if len(h.stderr) > 0 {
		t.Errorf("it also showed %q", <-h.stderr)
	}
}
