package succession

import (
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

// lostLimit is how long a wave may keep a successor from the runtime when the old
// lease has no expiry to go by, or is lost already.
const lostLimit = 10 * time.Second

// A wave is the replacements that the runtime has not yet been told of. It waits
// for the others that are under way, but the runtime is still using the old
// leases, so it has a limit: the first of their expiries.
type wave[T any] struct {
	replaced       []*Generation[T]
	halfway, limit time.Duration
	// onlyGaps says that each of them was replaced in a planned gap. Any other wave waits
	// only until halfway for a series in one, whose successor comes when its server is ready.
	onlyGaps bool
}

// join adds a generation that has just been replaced to the wave, or begins one.
func (p *Planner[T]) join(now alarm.Instant, old *Generation[T], forced bool) {
	if p.wave == nil {
		p.wave = &wave[T]{halfway: alarm.Never, limit: alarm.Never, onlyGaps: true}
		// A success may mean that an outage is over. Left to their backoff, the
		// series that failed during it would each make a wave of their own.
		for s := range p.eachSeries {
			if s.failures > 0 {
				s.notBefore = 0
				p.replanBy(0)
			}
		}
	}
	left := old.left(now)
	if old.Lost(now) || old.ExpiresAt.IsZero() {
		left = lostLimit
	}
	patience := left / 2
	if forced { // the old lease may have leaked, so others' failures must not keep it in use
		patience = min(patience, lostLimit/2)
	}
	w := p.wave
	w.replaced, w.onlyGaps = append(w.replaced, old), w.onlyGaps && old.InPlannedGap(now)
	w.halfway, w.limit = min(w.halfway, alarm.Add(now.Elapsed, patience)), min(w.limit, alarm.Add(now.Elapsed, left))
	p.replanBy(w.halfway)
}

// completeWave ends the wave if it has nothing to wait for, or no time to.
func (p *Planner[T]) completeWave(now alarm.Instant, all status, work *Work[T]) {
	switch w := p.wave; {
	case w == nil:
	case now.Elapsed < w.halfway && (all.busy || all.struggling):
		p.replanBy(w.halfway)
	case now.Elapsed < w.limit && all.busy:
		p.replanBy(w.limit)
	default:
		p.wave = nil
		p.waves++
		work.Wave = p.waves
		for _, old := range w.replaced {
			if !old.closing {
				old.wave, old.drainUntil = p.waves, alarm.Add(now.Elapsed, p.cfg.Drain)
				work.Replaced = append(work.Replaced, old.member.Lease)
			}
		}
	}
}

// PendingWave returns the number of the wave under way, or else of the last complete one.
func (p *Planner[T]) PendingWave() uint64 {
	if p.wave != nil {
		return p.waves + 1
	}
	return p.waves
}
