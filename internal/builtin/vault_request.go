package builtin

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/tflease/tflease/internal/leaf/redact"
)

// maxVaultMessage bounds an error's text, which may be a proxy's whole web page.
const maxVaultMessage = 1000

// A vaultRequest is a read, or a write if it has a body.
type vaultRequest struct {
	path  string
	query url.Values
	body  map[string]any

	optional bool // it is not worth the last use of a token
	free     bool // it spends no use of a token
	opens    bool // it is a block's own request
	wrapped  bool // the answer is to be hidden from a caching proxy, and is lost to us too

	closes time.Time // if it is to end a lease, when that was asked for
}

// A vaultAnswer is the body of a successful response.
type vaultAnswer struct {
	vaultGrant
	RequestID string `json:"request_id"`
	LeaseID   string `json:"lease_id"`
	Data      map[string]any
	Warnings  []string
	Auth      *vaultAuth
	WrapInfo  *struct{} `json:"wrap_info"`

	sent time.Time
}

type vaultGrant struct {
	Seconds   int `json:"lease_duration"`
	Renewable bool
}

func (g vaultGrant) ttl() time.Duration { return time.Duration(g.Seconds) * time.Second }

type vaultAuth struct {
	vaultGrant
	Token          string `json:"client_token"`
	Orphan         bool
	Policies       []string
	Uses           int       `json:"num_uses"`
	MFARequirement *struct{} `json:"mfa_requirement"`
}

// text returns a string of the data, or "".
func (a *vaultAnswer) text(name string) string {
	text, _ := a.Data[name].(string)
	return text
}

// integer returns a whole number of the data.
func (a *vaultAnswer) integer(name string) (n int64, found bool) {
	number, _ := a.Data[name].(json.Number)
	n, err := number.Int64()
	return n, err == nil
}

// A vaultError is a request's failure, in a sentence that holds no secret.
type vaultError struct {
	text        string
	status      int  // zero if Vault did not answer
	unreachable bool // no connection was made
}

func (e *vaultError) Error() string { return e.text }

// A session sends requests with one token.
type session struct {
	vault  *vaultType
	server vaultServer
	token  string
	shared *sharedToken
}

// send makes one request. Its error is a *vaultError or errLastUse.
func (s session) send(ctx context.Context, r vaultRequest) (answer *vaultAnswer, err error) {
	client, err := s.vault.client(s.server)
	if err != nil {
		return nil, s.failure(r, 0, "Nothing was sent, because %v", err)
	}
	request := client.NewRequest(http.MethodGet, "/v1/"+r.path)
	request.ClientToken, request.Params, request.WrapTTL = s.token, r.query, "" // whatever VAULT_WRAP_TTL says
	if r.wrapped {
		request.WrapTTL = "1s"
	}
	// A caching proxy answers an equal request from its cache, even with another job's lease.
	request.Headers.Set("X-Tflease-Request", rand.Text())
	if r.body != nil {
		request.Method = http.MethodPut
		if err := request.SetJSONBody(r.body); err != nil {
			return nil, s.failure(r, 0, "Nothing was sent, because %v", err)
		}
	}
	if !r.free {
		if !s.shared.uses.begin(ctx, r) {
			return nil, errLastUse
		}
		defer func() { s.shared.uses.end(r, answer, err) }()
	}

	ctx, cancel := context.WithCancel(ctx) // The library leaves its timer running.
	defer cancel()
	answer, sent := new(vaultAnswer), time.Now()
	// Client.Logical takes a deleted secret, and a redirect that was not followed, for a success.
	response, err := client.RawRequestWithContext(ctx, request) //nolint:staticcheck // See above.
	if response == nil {
		failure := s.failure(r, 0, "The request failed: %v", err)
		failure.unreachable = couldNotConnect(err)
		return nil, failure
	}
	defer response.Body.Close() //nolint:errcheck // Only read.
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, s.failure(r, response.StatusCode, "%s %s was answered with %s%s", request.Method, r.path, response.Status, reasons(response, err))
	}
	if err := answer.read(response.Body); err != nil {
		// The error could quote the answer.
		return nil, s.failure(r, response.StatusCode, "The answer to %s %s was cut short or is not Vault's JSON", request.Method, r.path)
	}
	answer.sent = sent
	_, _ = io.CopyN(io.Discard, response.Body, 512) // A connection is reused only after the end of the body.
	return answer, nil
}

// read accepts an empty body. Where a path answers with an object of its own
// shape, as sys/seal-status does, that object is the data.
func (a *vaultAnswer) read(body io.Reader) error {
	var text bytes.Buffer
	decoder := json.NewDecoder(io.TeeReader(body, &text))
	decoder.UseNumber()
	if err := decoder.Decode(a); err != nil && err != io.EOF {
		return err
	}
	if reflect.ValueOf(*a).IsZero() {
		a.Data, _ = decodeJSON(text.Bytes()).(map[string]any)
	}
	return nil
}

func (s session) failure(r vaultRequest, status int, format string, args ...any) *vaultError {
	text := s.scrub(fmt.Sprintf(format, args...), r)
	if len(text) > maxVaultMessage {
		text = text[:maxVaultMessage] + "..."
	}
	return &vaultError{status: status, text: strings.TrimSuffix(text, ".") + "."}
}

// scrub hides the secrets of a request in text that came back from it.
func (s session) scrub(text string, r vaultRequest) string {
	var secrets redact.Secrets
	secrets.AddText(s.token)
	secrets.AddText(stringsIn(r.body)...)
	return secrets.Scrub(text)
}

// couldNotConnect leaves out a name that does not exist, which waiting will not mend.
func couldNotConnect(err error) bool {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return false
	}
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && (failed.Op == "dial" || failed.Op == "proxyconnect")
}

// reasons gives, after a colon and on one line, what a failed response says.
func reasons(response *api.Response, err error) string {
	var said []string
	if refusal, ok := errors.AsType[*api.ResponseError](err); ok {
		said = refusal.Errors
	} else if err != nil {
		said = []string{err.Error()}
	}
	if secret, _ := api.ParseSecret(response.Body); secret != nil {
		said = append(said, secret.Warnings...)
	}
	if len(said) == 0 {
		return ""
	}
	var lines []string
	for line := range strings.Lines(strings.Join(said, "\n")) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "* ")
		// Vault lists several errors under a heading that counts them.
		if line != "" && !strings.HasSuffix(line, " occurred:") {
			lines = append(lines, line)
		}
	}
	return ": " + strings.Join(lines, "; ")
}

func hasStatus(err error, statuses ...int) bool {
	e, ok := errors.AsType[*vaultError](err)
	return ok && slices.Contains(statuses, e.status)
}

func isDenied(err error) bool { return hasStatus(err, http.StatusForbidden) }

// isRefused reports whether Vault understood the request and would not do it.
func isRefused(err error) bool {
	return hasStatus(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed)
}

// isTurnedAway reports whether the request had no effect, and may do better soon:
// Vault is out of reach, sealed, over a quota, or a standby that is behind.
func isTurnedAway(err error) bool {
	e, ok := errors.AsType[*vaultError](err)
	return ok && e.unreachable || hasStatus(err, http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusPreconditionFailed)
}

// Vault has no codes for its errors, so the next two go by its wording.

func saysInvalidToken(err error) bool {
	return isDenied(err) && (strings.Contains(err.Error(), "invalid token") || strings.Contains(err.Error(), "bad token"))
}

func saysLeaseIsGone(err error) bool {
	return hasStatus(err, http.StatusBadRequest) && slices.ContainsFunc([]string{"lease not found", "lease expired", "invalid lease", "token not found"},
		func(words string) bool { return strings.Contains(err.Error(), words) })
}
