package builtin

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
	"go.uber.org/goleak"

	"github.com/tflease/tflease/internal/host/wire"
)

func TestMain(m *testing.M) {
	// No test may reach the user's Vault or token.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "VAULT_") || strings.HasPrefix(name, "BAO_") || name == "HOME" || name == "USERPROFILE" {
			_ = os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

// A host calls one resource type. Each has a provider of its own, as if in a
// fresh process.
type host struct {
	t        *testing.T
	ctx      context.Context
	server   *server
	typeName string
	object   cty.Type
	stderr   chan string // the provider's lines
}

func newHost(t *testing.T, typeName string) *host {
	t.Helper()
	h := &host{t: t, ctx: t.Context(), typeName: typeName, stderr: make(chan string, 100)}
	h.server = newServer(func(line string) { h.stderr <- line })
	var schema wire.Schema
	must(t, wire.Unmarshal(h.server.schemas(h.ctx, nil).GetEphemeralResourceSchemas()[typeName], &schema))
	types := map[string]cty.Type{}
	for _, a := range schema.GetBlock().GetAttributes() {
		var err error
		types[a.GetName()], err = ctyjson.UnmarshalType(a.GetType())
		must(t, err)
	}
	h.object = cty.Object(types)
	return h
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// config encodes a block's body, in which the name unknown is an unknown value.
func (h *host) config(body string) *wire.DynamicValue {
	h.t.Helper()
	expr, diags := hclsyntax.ParseExpression([]byte("{\n"+body+"\n}"), "block", hcl.InitialPos)
	given, more := expr.Value(&hcl.EvalContext{Variables: map[string]cty.Value{"unknown": cty.DynamicVal}})
	diags = append(diags, more...)
	if diags.HasErrors() {
		h.t.Fatal(diags)
	}
	arguments := map[string]cty.Value{}
	for name, ty := range h.object.AttributeTypes() {
		arguments[name] = cty.NullVal(ty)
	}
	for name, value := range given.AsValueMap() {
		var err error
		arguments[name], err = convert.Convert(value, h.object.AttributeType(name))
		must(h.t, err)
	}
	encoded, err := msgpack.Marshal(cty.ObjectVal(arguments), h.object)
	must(h.t, err)
	return &wire.DynamicValue{Msgpack: encoded}
}

// A reply is the provider's answer to any call.
type reply struct {
	t                *testing.T
	errors, warnings string
	final            bool
	private          []byte
	renewAt          time.Time
	result           cty.Value
}

func (h *host) reply(diags []*wire.Diagnostic, private []byte, renewAt *wire.Timestamp) reply {
	r := reply{t: h.t, private: private, renewAt: renewAt.Time()}
	for _, d := range wire.Diagnostics(diags, func(_ cty.Path, final bool) any { return final }) {
		text := d.Summary + ": " + d.Detail + "\n"
		if d.Severity == hcl.DiagError {
			r.errors += text
			r.final = r.final || d.Extra == true
		} else {
			r.warnings += text
		}
	}
	return r
}

func (h *host) validate(body string) reply {
	h.t.Helper()
	return h.reply(h.server.validate(h.ctx, &wire.ConfigRequest{TypeName: h.typeName, Config: h.config(body)}).GetDiagnostics(), nil, nil)
}

func (h *host) open(body string) reply {
	h.t.Helper()
	h.validate(body).succeeds()
	resp := h.server.open(h.ctx, &wire.ConfigRequest{TypeName: h.typeName, Config: h.config(body)})
	r := h.reply(resp.GetDiagnostics(), resp.GetPrivate(), resp.GetRenewAt())
	if r.errors == "" {
		var err error
		r.result, err = msgpack.Unmarshal(resp.GetResult().GetMsgpack(), h.object)
		must(h.t, err)
	}
	return r
}

func (h *host) renew(last reply) reply {
	resp := h.server.renew(h.ctx, &wire.LeaseRequest{TypeName: h.typeName, Private: last.private})
	return h.reply(resp.GetDiagnostics(), resp.GetPrivate(), resp.GetRenewAt())
}

// renewWhenDue waits for the time that the provider asked for.
func (h *host) renewWhenDue(last reply) reply {
	h.t.Helper()
	if wait := time.Until(last.renewAt); last.renewAt.IsZero() || wait > 5*time.Second {
		h.t.Fatalf("the next renewal is at %v, want it soon", last.renewAt)
	}
	time.Sleep(time.Until(last.renewAt))
	return h.renew(last)
}

func (h *host) close(last reply) reply {
	return h.reply(h.server.close(h.ctx, &wire.LeaseRequest{TypeName: h.typeName, Private: last.private}).GetDiagnostics(), nil, nil)
}

func (r reply) succeeds() reply {
	r.t.Helper()
	if r.errors != "" {
		r.t.Fatalf("unexpected error: %s", r.errors)
	}
	return r
}

// fails requires a passing failure.
func (r reply) fails(parts ...string) reply {
	r.t.Helper()
	return r.failsWith(false, parts)
}

func (r reply) failsForGood(parts ...string) {
	r.t.Helper()
	r.failsWith(true, parts)
}

func (r reply) warns(part string) reply {
	r.t.Helper()
	if !strings.Contains(r.succeeds().warnings, part) {
		r.t.Errorf("warnings are %q, want %q among them", r.warnings, part)
	}
	return r
}

func (r reply) failsWith(final bool, parts []string) reply {
	r.t.Helper()
	if r.final != final {
		r.t.Errorf("final is %t for %q", r.final, r.errors)
	}
	for _, part := range parts {
		if !strings.Contains(r.errors, part) {
			r.t.Fatalf("errors are %q, want %q among them", r.errors, part)
		}
	}
	return r
}

func (r reply) hides(secrets ...string) {
	r.t.Helper()
	for _, secret := range secrets {
		if strings.Contains(r.errors+r.warnings, secret) {
			r.t.Errorf("%q is shown in %q", secret, r.errors+r.warnings)
		}
	}
}

// has compares an attribute of the result with its JSON.
func (r reply) has(name, want string) reply {
	r.t.Helper()
	got, err := ctyjson.SimpleJSONValue{Value: r.succeeds().result.GetAttr(name)}.MarshalJSON()
	must(r.t, err)
	if string(got) != want {
		r.t.Errorf("%s is %s, want %s", name, got, want)
	}
	return r
}

func (r reply) terms() wire.Terms {
	r.t.Helper()
	terms, malformed := wire.ReadTerms(r.succeeds().private)
	if malformed != nil {
		r.t.Fatalf("malformed in the private data: %q", malformed)
	}
	return terms
}

func (r reply) expiry() time.Time { return r.terms().ExpiresAt }

// isAfter checks that a time comes d after some moment since began.
func (r reply) isAfter(what string, at, began time.Time, d time.Duration) {
	r.t.Helper()
	if start := at.Add(-d); start.Before(began) || start.After(time.Now()) {
		r.t.Errorf("%s %s after the call began, want %s", what, at.Sub(began), d)
	}
}

// lasts checks that the lease expires ttl after some moment since began, and
// that it is renewed a third of the way there or not at all.
func (r reply) lasts(began time.Time, ttl time.Duration, renews bool) reply {
	r.t.Helper()
	r.isAfter("it expires", r.expiry(), began, ttl)
	start := r.expiry().Add(-ttl)
	want := time.Time{}
	if renews {
		want = start.Add(ttl / 3)
	}
	if !r.renewAt.Equal(want) {
		r.t.Errorf("it renews at %v, want %v", r.renewAt, want)
	}
	return r
}

func (r reply) lastsForever() reply {
	r.t.Helper()
	if !r.succeeds().renewAt.IsZero() || !r.expiry().IsZero() {
		r.t.Errorf("it renews at %v and expires at %v, want neither", r.renewAt, r.expiry())
	}
	return r
}
