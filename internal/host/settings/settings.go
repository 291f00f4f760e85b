// Package settings holds what the options of package provider set. It is apart so
// that the runner can write options of its own, which embedders do not need.
package settings

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/tflease/tflease/internal/host/guardian"
)

// Provider says how one provider is run.
type Provider struct {
	Dir              string
	Env              []string
	Logger           *slog.Logger
	Notices          func(text string)
	SchemaCache      string
	TerraformVersion string

	// Limits are the guardian's. The host keeps to Start as well, and bounds all its calls by Open.
	Limits      guardian.Limits
	OpenGrace   time.Duration
	StopTimeout time.Duration

	// The rest have no public option.

	// OriginalText, if set, is told of each string in an answer that go-cty changes by
	// putting it in NFC, and no diagnostic is given. It may be called concurrently.
	OriginalText func(text string)
	// ValidatingOpen says that the provider's Open reports all that its validation
	// would, and opens nothing after an error, so that call is spared.
	ValidatingOpen bool
	Dial           func(ctx context.Context, network, address string) (net.Conn, error)
}
