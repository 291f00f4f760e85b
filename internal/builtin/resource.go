package builtin

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/tflease/tflease/internal/host/wire"
)

// A leaseType is an ephemeral resource type whose leases are L.
type leaseType[L lease] interface {
	// validate adds what is wrong with the arguments to the block's diagnostics.
	validate(*block)
	// open sets the computed attributes of a valid block. It returns a lease
	// whenever there is something to close, also beside an error.
	open(context.Context, *block) (*L, diagnostics)
	// renew updates the record's lease.
	renew(context.Context, *record[L]) diagnostics
	close(context.Context, *record[L]) diagnostics
}

// A leaseResource turns the protocol's messages into calls of a leaseType.
type leaseResource[L lease] struct {
	schema
	object   cty.Type
	leases   leaseType[L]
	ledger   ledger
	holdings holdings[L]
}

func newResource[L lease](s schema, leases leaseType[L]) resource {
	return &leaseResource[L]{schema: s, object: s.objectType(), leases: leases}
}

// decode returns a block without values beside an error.
func (r *leaseResource[L]) decode(config *wire.DynamicValue) *block {
	value, err := msgpack.Unmarshal(config.GetMsgpack(), r.object)
	if err != nil || !isSet(value) {
		return &block{diags: errorf("Invalid configuration", "It does not fit this provider's schema.").final()}
	}
	b := &block{values: make(map[string]cty.Value, len(r.attributes))}
	for _, a := range r.attributes {
		b.values[a.name] = value.GetAttr(a.name)
		switch given := !b.values[a.name].IsNull(); {
		case given && a.traits&computed != 0:
			b.reject(a.name, "It is a result, and cannot be set.")
		case !given && a.traits&required != 0:
			b.reject(a.name, "It is required, and cannot be null.")
		}
	}
	return b
}

func (r *leaseResource[L]) validate(config *wire.DynamicValue) diagnostics {
	return r.validated(config).diags
}

func (r *leaseResource[L]) validated(config *wire.DynamicValue) *block {
	b := r.decode(config)
	if !b.diags.hasErrors() {
		r.leases.validate(b)
	}
	return b
}

// open reports all that validate would, since tflease does not ask for that first.
func (r *leaseResource[L]) open(ctx context.Context, config *wire.DynamicValue) *wire.OpenResponse {
	b := r.validated(config)
	if b.diags.hasErrors() {
		return &wire.OpenResponse{Diagnostics: b.diags}
	}
	warnings := b.diags
	b.diags = nil
	l, diags := r.leases.open(ctx, b)
	diags = append(warnings, diags...)
	if l == nil {
		return &wire.OpenResponse{Diagnostics: diags}
	}
	opened := record[L]{ID: rand.Text(), Origin: r.holdings.origin(*l), Lease: *l}
	private, err := opened.private()
	var result []byte
	if err == nil {
		result, err = b.encode(r.object)
	}
	if err != nil {
		diags = append(diags, errorf("Cannot return the lease", "%v.", err)...)
	}
	if ctx.Err() != nil {
		diags = append(diags, errorf("Open cancelled", "The lease was granted after its caller had stopped waiting.")...)
	}
	if diags.hasErrors() { // No host sends a Close after an error.
		if !r.holdings.postpone(opened) {
			diags = append(diags, r.leases.close(context.WithoutCancel(ctx), &opened)...)
		}
		return &wire.OpenResponse{Diagnostics: diags}
	}
	r.holdings.note(opened)
	return &wire.OpenResponse{
		Diagnostics: diags, Result: &wire.DynamicValue{Msgpack: result},
		Private: private, RenewAt: timestamp(opened.Lease.status().renewAt),
	}
}

func (r *leaseResource[L]) renew(ctx context.Context, private []byte) *wire.RenewResponse {
	// OpenTofu gives Close the private data of the last Renew, even one that failed.
	response := &wire.RenewResponse{Private: private}
	response.Diagnostics = r.inTurn(ctx, private, func(held *record[L]) diagnostics {
		if r.ledger.isClosed(held.ID) {
			return errorf("Lease is closed", "It cannot be renewed after its Close.").final()
		}
		diags := r.leases.renew(ctx, held)
		r.holdings.note(*held)
		if diags.hasErrors() {
			return diags
		}
		renewed, err := held.private()
		if err != nil {
			return errorf("Cannot return the lease", "%v.", err)
		}
		response.Private, response.RenewAt = renewed, timestamp(held.Lease.status().renewAt)
		return diags
	})
	return response
}

func (r *leaseResource[L]) close(ctx context.Context, private []byte) diagnostics {
	return r.inTurn(ctx, private, func(held *record[L]) diagnostics {
		if r.ledger.isClosed(held.ID) {
			return nil
		}
		postponed := r.holdings.release(*held)
		diags := r.leases.close(ctx, held)
		if !diags.hasErrors() {
			r.ledger.markClosed(held.ID)
		}
		for _, other := range postponed {
			// It is most likely the lease that has just been closed, so its failure is no error.
			if failure := r.leases.close(context.WithoutCancel(ctx), &other); failure.hasErrors() {
				diags = append(diags, warningf("A lease may be left open", "An Open that failed had given the same state as this lease, and closing that failed too. %s",
					strings.TrimSuffix(failure[0].GetDetail(), finalSuffix))...)
			}
		}
		return diags
	})
}

// inTurn makes the call once no other has the lease.
func (r *leaseResource[L]) inTurn(ctx context.Context, private []byte, call func(*record[L]) diagnostics) diagnostics {
	held, diags := readRecord[L](private)
	if diags.hasErrors() {
		return diags
	}
	release, err := r.ledger.acquire(ctx, held.ID)
	if err != nil {
		return errorf("Lease is busy", "Stopped waiting for an earlier call on this lease: %v.", err)
	}
	defer release()
	return call(&held)
}
