package ephemeral

import (
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/succession"
	"github.com/tflease/tflease/renewal"
)

// ResourceInstance is an open instance's connection to whatever opened it. A call
// that fails is made again, unless its error is marked Final in a [DiagnosticExtra].
//
// The contexts of both methods have no deadline, because the tracker's clock
// may not be the real one. A timeout cancels them with a cause that wraps
// context.DeadlineExceeded.
//
// An instance may name its server with a method Backend() string, which must not
// block. A server that fails under load is sent fewer Close calls at once. The
// default name is the resource type up to its first underscore.
type ResourceInstance interface {
	// Renew gets the request that the last successful call returned, and
	// returns the next. No request, or one without RenewAt, ends renewal and
	// leaves the instance live. An error, a timeout, a panic or runtime.Goexit
	// is a failure, and next is then ignored. Only a call that ignores the end
	// of its context can overlap the next.
	Renew(ctx context.Context, req renewal.Request) (next *renewal.Request, diags hcl.Diagnostics)
	// Close is called with the latest private data, also when the instance is
	// lost, and never again once it has succeeded. A retry may overlap a call
	// that timed out. It overlaps a Renew only if that outlasts the grace.
	Close(ctx context.Context, private []byte) hcl.Diagnostics
}

// ResourceInstanceRegistration describes an instance that has been opened.
type ResourceInstanceRegistration struct {
	// Value is what references to the instance give. Unset, it is cty.DynamicVal.
	Value cty.Value
	// ConfigBody, if set, is the block that diagnostics point into.
	ConfigBody hcl.Body
	// Impl renews and closes the instance. Nil makes a placeholder, which a
	// later registration may replace.
	Impl ResourceInstance
	// RenewAt is the wall-clock time of the first renewal. Zero means never.
	RenewAt time.Time
	// ExpiresAt, unless zero, is when the instance is lost if not renewed by then.
	ExpiresAt time.Time
	// ReplaceAt, unless zero, is when Reopen is called, in place of the time that
	// ExpiresAt suggests. It may be up to ten seconds after ExpiresAt, for a
	// secret whose successor does not exist before. Any later, it is ignored.
	ReplaceAt time.Time
	// ID, unless empty, names the lease at its server. A successor with the same
	// ID is the same lease, so its predecessor gets no Close. It is never printed.
	ID string
	// Alive, if set, loses the instance when it ends, with its cause.
	Alive context.Context
	// Private is passed to Renew and Close. It is copied, and never printed.
	Private []byte
	// DependsOn lists the resources that this instance was opened from, which stay
	// open until it is closed. Cycles and unknown resources are ignored. It is
	// copied, and instances with equal lists share the copy. Each registration reads
	// the whole list, since you may have changed it.
	DependsOn []addrs.ConfigResource
	// Reopen, if set, opens a successor when this lease nears its end or is
	// lost, or when a resource in DependsOn has been replaced. It should read
	// such inputs with [Resources.InstanceValue]. See [Wave] for what follows.
	//
	// The successor keeps this registration's DependsOn and Reopen, and its
	// ConfigBody unless it has one. After an error, the tracker closes the Impl
	// that came with it, if any, and tries again later. Only a call that
	// ignores the end of ctx can overlap the next, and then the first successor
	// counts and the other is closed. ctx ends at the call's timeout, at a close
	// of the instance, with the context of the registration, and once the call
	// has returned: the successor must not depend on it.
	Reopen func(ctx context.Context) (ResourceInstanceRegistration, hcl.Diagnostics)
	// Done, if set, is called once, when the tracker will start no further call of
	// Impl. leftOpen says that Close never succeeded, so the lease may still work.
	// Done must return at once.
	Done func(leftOpen bool)
}

// misuse says why the registration cannot be tracked at addr, if it cannot.
func (reg *ResourceInstanceRegistration) misuse(addr addrs.AbsResourceInstance) string {
	switch {
	case addr.Resource.Resource.Mode != addrs.EphemeralResourceMode:
		return "This is not the address of an ephemeral resource."
	case !validKey(addr.Resource.Key):
		return "The instance key is not an IntKey, a StringKey or NoKey."
	case reg.Impl == nil && !reg.RenewAt.IsZero():
		return "The registration has a RenewAt, but no Impl to renew it with."
	case reg.Impl == nil && reg.Reopen != nil:
		return "The registration has a Reopen, but no Impl. A placeholder cannot have a successor."
	}
	return ""
}

// validKey is false for pointers to keys and for types that embed one, which
// satisfy the interface but do not compare as keys do.
func validKey(key addrs.InstanceKey) bool {
	switch key.(type) {
	case nil, addrs.IntKey, addrs.StringKey:
		return true
	}
	return false
}

func (reg *ResourceInstanceRegistration) times() succession.Times {
	return succession.Times{RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt, ReplaceAt: reg.ReplaceAt}
}
