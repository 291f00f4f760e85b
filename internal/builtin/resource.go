package builtin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
)

// The keys of the private data.
const (
	idKey     = "id"
	leaseKey  = "lease"
	expiryKey = "tflease_expires_at" // by which any provider can tell tflease the expiry
)

// A term says when a lease is due for renewal and when it ends. A zero time
// means never.
type term struct {
	RenewAt   time.Time `json:",omitzero"`
	ExpiresAt time.Time `json:",omitzero"`
}

// newTerm renews a third of the way to the expiry, which leaves the rest for
// retries and for a replacement. start is when the request was sent, since the
// other side began to count after that.
func newTerm(start time.Time, ttl time.Duration, renewable bool) term {
	t := term{ExpiresAt: start.Add(ttl)}
	if renewable && ttl > 0 {
		t.RenewAt = start.Add(ttl / 3)
	}
	return t
}

// A lease is what a type needs for Renew and Close. It is stored as JSON.
type lease interface{ times() term }

// A leaseType is an ephemeral resource type whose leases are L.
type leaseType[L lease] interface {
	Metadata(context.Context, ephemeral.MetadataRequest, *ephemeral.MetadataResponse)
	Schema(context.Context, ephemeral.SchemaRequest, *ephemeral.SchemaResponse)
	ValidateConfig(context.Context, ephemeral.ValidateConfigRequest, *ephemeral.ValidateConfigResponse)

	// open returns a lease whenever there is something to close, also beside an error.
	open(ctx context.Context, config tfsdk.Config, result *tfsdk.EphemeralResultData) (*L, diag.Diagnostics)
	// renew updates the lease. What it changes is kept even if it then fails.
	renew(context.Context, *L) diag.Diagnostics
	close(context.Context, *L) diag.Diagnostics
}

// A leaseResource gives a leaseType the framework's Open, Renew and Close.
type leaseResource[L lease] struct {
	leaseType[L]
	ledger ledger[L]
}

// privateData is the framework's type for it, which is internal.
type privateData interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func (r *leaseResource[L]) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	l, diags := r.open(ctx, req.Config, &resp.Result)
	if l != nil {
		resp.RenewAt = (*l).times().RenewAt
		diags.Append(setKey(ctx, resp.Private, idKey, rand.Text())...)
		diags.Append(store(ctx, resp.Private, l)...)
		if ctx.Err() != nil {
			diags.AddError("Open cancelled", "The lease was granted after its caller had stopped waiting.")
		}
		if diags.HasError() { // No host sends a Close after an error.
			diags.Append(r.close(context.WithoutCancel(ctx), l)...)
		}
	}
	resp.Diagnostics = diags
}

func (r *leaseResource[L]) Renew(ctx context.Context, req ephemeral.RenewRequest, resp *ephemeral.RenewResponse) {
	e, diags := r.acquire(ctx, req.Private)
	if resp.Diagnostics = diags; diags.HasError() {
		return
	}
	defer e.release()
	if e.lease == nil {
		resp.Diagnostics.AddError("Lease is closed", "It cannot be renewed after its Close.")
		return
	}
	if resp.Diagnostics = r.renew(ctx, e.lease); !resp.Diagnostics.HasError() {
		resp.RenewAt = (*e.lease).times().RenewAt
		resp.Diagnostics.Append(store(ctx, resp.Private, e.lease)...)
	}
}

func (r *leaseResource[L]) Close(ctx context.Context, req ephemeral.CloseRequest, resp *ephemeral.CloseResponse) {
	e, diags := r.acquire(ctx, req.Private)
	if resp.Diagnostics = diags; diags.HasError() {
		return
	}
	defer e.release()
	if e.lease == nil {
		return
	}
	if resp.Diagnostics = r.close(ctx, e.lease); !resp.Diagnostics.HasError() {
		r.ledger.markClosed(e)
	}
}

// acquire waits for the lease's other call, if there is one. Unless it returns
// an error, the caller must release the entry.
func (r *leaseResource[L]) acquire(ctx context.Context, private privateData) (*entry[L], diag.Diagnostics) {
	var id string
	var l L
	if !getKey(ctx, private, idKey, &id) || !getKey(ctx, private, leaseKey, &l) {
		return nil, errorf("Invalid private data", "It is not what this provider returned from Open or Renew.")
	}
	e, err := r.ledger.acquire(ctx, id, &l)
	if err != nil {
		return nil, errorf("Lease is busy", "Stopped waiting for an earlier call on this lease: %v.", err)
	}
	return e, nil
}

func store[L lease](ctx context.Context, private privateData, l *L) diag.Diagnostics {
	diags := setKey(ctx, private, leaseKey, l)
	if expiry := (*l).times().ExpiresAt; !expiry.IsZero() {
		diags.Append(setKey(ctx, private, expiryKey, expiry.UTC())...)
	}
	return diags
}

func setKey[V any](ctx context.Context, private privateData, key string, value V) diag.Diagnostics {
	encoded, err := json.Marshal(value)
	if err != nil {
		return errorf("Cannot store the lease", "%v.", err)
	}
	return private.SetKey(ctx, key, encoded)
}

func getKey[V any](ctx context.Context, private privateData, key string, into *V) bool {
	encoded, diags := private.GetKey(ctx, key)
	return !diags.HasError() && json.Unmarshal(encoded, into) == nil
}

// errorf makes one error. gRPC would refuse a whole answer over a stray byte
// that a server or a program had printed.
func errorf(summary, format string, args ...any) diag.Diagnostics {
	return diag.Diagnostics{diag.NewErrorDiagnostic(summary, strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD"))}
}
