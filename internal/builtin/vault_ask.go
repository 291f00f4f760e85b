package builtin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tflease/tflease/internal/core/pacing"
)

const (
	// openPatience is how long an Open waits for a Vault that turns it away.
	openPatience = 10 * time.Second
	// refusalMemory outlasts the 15 minutes over which Vault counts refused logins.
	refusalMemory = 20 * time.Minute
)

// polling paces the wait for something that Vault is about to do.
var polling = pacing.Backoff{First: 250 * time.Millisecond, Longest: 250 * time.Millisecond}

// A refusal is Vault's answer to a login that it did not accept.
type refusal struct {
	at  time.Time
	err vaultError
}

func (r vaultRequest) isLogin() bool {
	segments := strings.Split(r.path, "/")
	auth := slices.Index(segments, "auth") // A namespace may come first.
	return r.body != nil && auth >= 0 && slices.Contains(segments[auth:], "login")
}

func (r vaultRequest) isUnwrap() bool { return strings.HasSuffix(r.path, "sys/wrapping/unwrap") }

// logIn is ask for a login. It does not repeat one that was refused, since five
// of those lock the user out, even with the right secret.
func (s session) logIn(ctx context.Context, r vaultRequest) (*vaultAnswer, error) {
	body, _ := json.Marshal(r.body)                          // It was made from JSON's types.
	certificate, _ := os.ReadFile(s.server.clientCertFile()) // Without one, the login does not depend on it.
	key := digest(fmt.Sprintf("%s %q %q %s %q", s.server.key(), r.path, r.query.Encode(), body, certificate))

	// Equal logins take turns, or ten could be refused before the first is known to be.
	release, err := s.vault.loggingIn.acquire(ctx, key)
	if err != nil {
		return nil, &vaultError{text: "Stopped waiting for an equal login."}
	}
	defer release()
	if earlier, found := s.vault.refusals.get(key); found && time.Since(earlier.at) < refusalMemory {
		earlier.err.text += fmt.Sprintf("\n\nSo as not to lock the user out, this login is not sent again before %s, unless its arguments change.",
			earlier.at.Add(refusalMemory).Format(time.TimeOnly))
		return nil, &earlier.err
	}
	answer, err := s.ask(ctx, r)
	if hasStatus(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden) {
		s.vault.refusals.put(key, refusal{at: time.Now(), err: *err.(*vaultError)}) //nolint:errorlint // send wraps nothing.
	}
	return answer, err
}

// ask sends the request of an Open. It repeats it only if that has issued
// nothing: if Vault turned it away, or is about to rotate the password that it gave.
func (s session) ask(ctx context.Context, r vaultRequest) (*vaultAnswer, error) {
	waiting, cancel := context.WithTimeout(ctx, s.vault.openPatience)
	defer cancel()
	for tries := 1; ; tries++ {
		// A request that is abandoned halfway could make a lease that nobody knows
		// of, so only the client's own timeout ends this one.
		answer, err := s.send(context.WithoutCancel(ctx), r)
		switch {
		case isTurnedAway(err) && pacing.Brisk.Sleep(waiting, tries):
		case err == nil && r.body == nil && answer.awaitsRotation() && polling.Sleep(waiting, tries):
		default:
			return answer, err
		}
	}
}

// awaitsRotation reports whether the answer is a static role's password whose
// time is up. Vault looks for those every five seconds.
func (a *vaultAnswer) awaitsRotation() bool {
	left, isStaticRole := a.untilRotation()
	return isStaticRole && left <= 0
}

// openHint says what to do about a failed Open.
func (s session) openHint(ctx context.Context, r vaultRequest, err error) string {
	switch {
	case r.isLogin():
		return ""
	case !hasStatus(err, http.StatusForbidden, http.StatusNotFound):
		return ""
	case saysInvalidToken(err):
		return "\n\nThe token has expired, has been revoked, or is another server's."
	}
	if meant := s.versionedPath(ctx, r); meant != "" {
		return fmt.Sprintf("\n\nThis is a KV version 2 engine, whose paths have data/ after the mount: %q.", meant)
	}
	switch {
	case !isDenied(err):
		return ""
	case s.token == "":
		return "\n\nNo token was sent. Set VAULT_TOKEN or token, or run vault login."
	case r.body == nil:
		return policyHint(r.path, "read")
	}
	return policyHint(r.path, "update")
}

// versionedPath returns the path that a read meant, if it is in a KV version 2
// engine and has left out data/.
func (s session) versionedPath(ctx context.Context, r vaultRequest) string {
	if r.body != nil || strings.Contains(r.path, "/data/") || strings.Contains(r.path, "/metadata/") {
		return ""
	}
	// Any token with some access to a mount may ask this.
	mount, err := s.send(ctx, vaultRequest{path: "sys/internal/ui/mounts/" + r.path, free: true})
	if err != nil {
		return ""
	}
	options, _ := mount.Data["options"].(map[string]any)
	rest, found := strings.CutPrefix(r.path, mount.text("path"))
	if !found || options["version"] != "2" {
		return ""
	}
	return mount.text("path") + "data/" + rest
}
