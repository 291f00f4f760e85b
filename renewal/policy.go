package renewal

import (
	"math/rand/v2"
	"time"

	"github.com/tflease/tflease/internal/core/pacing"
)

// policy is a Config with its defaults filled in.
type policy struct {
	pacing.Policy
	retries int
	outage  time.Duration
}

func newPolicy(cfg Config) policy {
	p := pacing.Policy{Timeout: cfg.Timeout, MinInterval: cfg.MinInterval, Backoff: cfg.Backoff, MaxBackoff: cfg.MaxBackoff, Seed: rand.Uint64()}
	if cfg.Jitter != nil {
		p.Seed = cfg.Jitter.Uint64()
	}
	return policy{p.WithDefaults(), cfg.Retries, cfg.Outage}
}
