package renewal

import (
	"cmp"
	"time"

	"github.com/tflease/tflease/internal/core/pacing"
)

// policy is a Config with its defaults filled in.
type policy struct {
	pacing.Policy
	retries int // as Config.Retries
	outage  time.Duration
}

func newPolicy(cfg Config) policy {
	p := pacing.Policy{Timeout: cfg.Timeout, MinInterval: cfg.MinInterval, Backoff: cfg.Backoff, MaxBackoff: cfg.MaxBackoff, Seed: pacing.Seed(cfg.Jitter, cfg.Clock)}
	return policy{p.WithDefaults(), cfg.Retries, cmp.Or(max(cfg.Outage, 0), 5*time.Minute)}
}
