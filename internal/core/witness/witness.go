// Package witness lets the test kit see, in the context of a call, what the
// tracker that makes the call was told. A context gets through a runtime's own
// wrappers, where an optional method of the instance would not.
package witness

import (
	"context"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/addrs"
)

// A Call describes a Renew, Reopen or Close from the tracker's side.
type Call struct {
	Clock     clock.Clock
	DependsOn []addrs.ConfigResource // the registration's; must not be changed
}

type key struct{}

// With returns a context that carries c.
func With(ctx context.Context, c Call) context.Context { return context.WithValue(ctx, key{}, c) }

// From returns the Call that ctx carries, or the zero Call.
func From(ctx context.Context) Call {
	c, _ := ctx.Value(key{}).(Call)
	return c
}
