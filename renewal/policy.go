package renewal

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

// policy is a Config with its defaults filled in.
type policy struct {
	timeout             time.Duration
	minInterval         time.Duration
	retries             int
	backoff, maxBackoff time.Duration
	seed                uint64
}

func newPolicy(cfg Config) policy {
	p := policy{
		timeout:     cmp.Or(cfg.Timeout, time.Minute),
		minInterval: max(cmp.Or(cfg.MinInterval, 100*time.Millisecond), 0),
		retries:     cfg.Retries,
		backoff:     cmp.Or(max(cfg.Backoff, 0), time.Second),
		maxBackoff:  cmp.Or(max(cfg.MaxBackoff, 0), 30*time.Second),
		seed:        rand.Uint64(),
	}
	if p.timeout < 0 {
		p.timeout = alarm.Never
	}
	if cfg.Jitter != nil {
		p.seed = cfg.Jitter.Uint64()
	}
	return p
}

// retryWait returns the wait after the given number of failures in a row, with
// so much time left before the lease expires. draw selects the jitter.
func (p *policy) retryWait(failures int, left time.Duration, draw uint64) time.Duration {
	wait := max(p.backoff, p.maxBackoff)
	if doublings := failures - 1; p.backoff <= wait>>doublings {
		wait = p.backoff << doublings
	}
	wait -= time.Duration(rand.NewPCG(p.seed, draw).Uint64() % uint64(wait/2+1))
	// Without a floor, halving the time left would spin just before expiry.
	return max(min(wait, left/2), p.minInterval, time.Millisecond)
}
