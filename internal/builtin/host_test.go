package builtin

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// No test may reach the user's Vault or token.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "VAULT_") || name == "HOME" || name == "USERPROFILE" {
			_ = os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

// A host calls one resource type over protocol 6. Each has a provider of its
// own, as if in a fresh process.
type host struct {
	t        *testing.T
	ctx      context.Context
	server   tfprotov6.ProviderServer
	typeName string
	object   cty.Type
}

func newHost(t *testing.T, typeName string) *host {
	t.Helper()
	h := &host{t: t, ctx: t.Context(), server: providerserver.NewProtocol6(newProvider())(), typeName: typeName}
	schemas, err := h.server.GetProviderSchema(h.ctx, &tfprotov6.GetProviderSchemaRequest{})
	must(t, err)
	h.reply(schemas.Diagnostics, nil, time.Time{}).succeeds()
	encoded, err := json.Marshal(schemas.EphemeralResourceSchemas[typeName].ValueType())
	must(t, err)
	h.object, err = ctyjson.UnmarshalType(encoded)
	must(t, err)
	return h
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// config encodes a block's body, in which the name unknown is an unknown value.
func (h *host) config(body string) *tfprotov6.DynamicValue {
	h.t.Helper()
	expr, diags := hclsyntax.ParseExpression([]byte("{\n"+body+"\n}"), "block", hcl.InitialPos)
	given, more := expr.Value(&hcl.EvalContext{Variables: map[string]cty.Value{"unknown": cty.DynamicVal}})
	if diags = append(diags, more...); diags.HasErrors() {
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
	return &tfprotov6.DynamicValue{MsgPack: encoded}
}

// A reply is the provider's answer to any call.
type reply struct {
	t                *testing.T
	errors, warnings string
	private          []byte
	renewAt          time.Time
	result           cty.Value
}

func (h *host) reply(diags []*tfprotov6.Diagnostic, private []byte, renewAt time.Time) reply {
	r := reply{t: h.t, private: private, renewAt: renewAt}
	for _, d := range diags {
		if text := d.Summary + ": " + d.Detail + "\n"; d.Severity == tfprotov6.DiagnosticSeverityError {
			r.errors += text
		} else {
			r.warnings += text
		}
	}
	return r
}

func (h *host) validate(body string) reply {
	h.t.Helper()
	resp, err := h.server.ValidateEphemeralResourceConfig(h.ctx, &tfprotov6.ValidateEphemeralResourceConfigRequest{TypeName: h.typeName, Config: h.config(body)})
	must(h.t, err)
	return h.reply(resp.Diagnostics, nil, time.Time{})
}

func (h *host) open(body string) reply {
	h.t.Helper()
	h.validate(body).succeeds()
	resp, err := h.server.OpenEphemeralResource(h.ctx, &tfprotov6.OpenEphemeralResourceRequest{TypeName: h.typeName, Config: h.config(body)})
	must(h.t, err)
	r := h.reply(resp.Diagnostics, resp.Private, resp.RenewAt)
	if r.errors == "" {
		r.result, err = msgpack.Unmarshal(resp.Result.MsgPack, h.object)
		must(h.t, err)
	}
	return r
}

func (h *host) renew(last reply) reply {
	h.t.Helper()
	resp, err := h.server.RenewEphemeralResource(h.ctx, &tfprotov6.RenewEphemeralResourceRequest{TypeName: h.typeName, Private: last.private})
	must(h.t, err)
	return h.reply(resp.Diagnostics, resp.Private, resp.RenewAt)
}

func (h *host) close(last reply) reply {
	h.t.Helper()
	resp, err := h.server.CloseEphemeralResource(h.ctx, &tfprotov6.CloseEphemeralResourceRequest{TypeName: h.typeName, Private: last.private})
	must(h.t, err)
	return h.reply(resp.Diagnostics, nil, time.Time{})
}

func (r reply) succeeds() reply {
	r.t.Helper()
	if r.errors != "" {
		r.t.Fatalf("unexpected error: %s", r.errors)
	}
	return r
}

func (r reply) fails(parts ...string) reply {
	r.t.Helper()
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

// expiry reads the private data by the convention. It is zero if there is none.
func (r reply) expiry() (expiry time.Time) {
	r.t.Helper()
	var keys map[string][]byte
	must(r.t, json.Unmarshal(r.private, &keys))
	if text, ok := keys["tflease_expires_at"]; ok {
		must(r.t, json.Unmarshal(text, &expiry))
	}
	return expiry
}

// lasts checks that the lease expires ttl after some moment since began, and
// that it is renewed a third of the way there or not at all.
func (r reply) lasts(began time.Time, ttl time.Duration, renews bool) reply {
	r.t.Helper()
	start := r.succeeds().expiry().Add(-ttl)
	if start.Before(began) || start.After(time.Now()) {
		r.t.Errorf("it expires %s after the call began, want %s", r.expiry().Sub(began), ttl)
	}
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
