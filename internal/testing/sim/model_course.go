package sim

import (
	"slices"
	"time"

	"github.com/tflease/tflease/renewal"
)

// A course is what the tracker knew of a lease's prospects over time, by one
// explanation of its renewals.
type course []stage

// Ties can multiply the courses without end. At maxCourses, anyCourse stands
// for them all: by it, the lease may be due at any time, and never surely is.
const maxCourses = 64

var anyCourse = []course{{{expires: never}}, {{expires: 0, lost: true}}, {{expires: never - 1}}}

// A stage lasts from one change of a lease's prospects to the next.
type stage struct {
	from    window
	expires instant       // never, if it is not known
	ttl     time.Duration // the first that was known
	spent   bool          // renewal can no longer move the expiry
	failing bool          // the last renewal failed
	givenUp bool          // so many have failed that it is not relied on
	lost    bool
}

func (lf *life) stage() stage {
	s := stage{expires: never}
	if len(lf.course) > 0 {
		s = lf.course[len(lf.course)-1]
	}
	s.from = lf.now
	return s
}

func (lf *life) note(s stage) {
	if lf.options.Replacing.On {
		lf.course = append(lf.course, s)
	}
}

// noteRequest starts a stage with what the opening or a successful Renew asked for.
// heldUntil is when the next renewal is due if N8 has put it off, and otherwise zero.
func (lf *life) noteRequest(next renewal.Request, heldUntil instant) {
	before := lf.stage()
	s := stage{from: lf.now, expires: never, ttl: before.ttl}
	if !next.ExpiresAt.IsZero() {
		s.expires = instantAt(wall(next.ExpiresAt))
		if s.ttl <= 0 {
			s.ttl = s.expires.time() - lf.now.lo.time()
		}
		noneDue := next.RenewAt.IsZero() || !next.RenewAt.Before(next.ExpiresAt) || heldUntil > 0 && heldUntil >= s.expires
		capped := s.expires <= before.expires || s.expires.time()-lf.now.lo.time() <= s.ttl/3
		s.spent = noneDue || before.expires != never && capped
	}
	lf.note(s)
}

func (lf *life) noteFailure() {
	s := lf.stage()
	s.failing, s.givenUp = true, lf.failures > replaceAfterRetries
	lf.note(s)
}

func (lf *life) noteLoss() {
	s := lf.stage()
	s.lost = true
	lf.note(s)
}

// dueFrom and dueBy return when in this stage the lease may, and must, be replaced
// for its own sake (P2). They differ by the tracker's draw.
func (s stage) dueFrom() instant { return s.dueWith(s.ttl/3 + s.ttl/10) }
func (s stage) dueBy() instant   { return s.dueWith(s.ttl / 3) }

func (s stage) dueWith(left time.Duration) instant {
	switch {
	case s.lost, s.givenUp && s.expires == never:
		return 0
	case s.spent || s.givenUp:
		return s.expires.add(-left)
	}
	return never
}

func (s stage) expiry() instant { return s.expires }

func (s stage) lossFrom() instant {
	if s.lost {
		return 0
	}
	return s.expires
}

// joinsFrom returns when in this stage the lease is replaced along with another that falls due.
func (s stage) joinsFrom() instant {
	switch {
	case s.failing && s.expires == never:
		return 0
	case s.spent || s.givenUp:
		return s.expires.add(-s.ttl / 2)
	}
	return never
}

// earliest returns the first instant at which, by any course, a stage may have
// reached the threshold.
func (f *fate) earliest(threshold func(stage) instant) instant {
	first := never
	for _, c := range f.courses {
		for i, s := range c {
			if at := max(s.from.lo, threshold(s)); i+1 == len(c) || at <= c[i+1].from.hi {
				first = min(first, at)
			}
		}
	}
	return first
}

// surelyDue reports whether every course has the lease due once the given instant has settled.
func (f *fate) surelyDue(at instant) bool {
	for _, c := range f.courses {
		// Any stage that may be the current one has to agree.
		for i, s := range c {
			if current := s.from.lo <= at && (i+1 == len(c) || at < c[i+1].from.hi); current && at < s.dueBy() {
				return false
			}
		}
		if at < c[0].from.hi {
			return false
		}
	}
	return true
}

// stages returns the stages of all courses that may have begun by the given instant.
func (f *fate) stages(by instant) (stages []stage) {
	for _, c := range f.courses {
		for _, s := range c {
			if s.from.lo <= by && !slices.Contains(stages, s) {
				stages = append(stages, s)
			}
		}
	}
	return stages
}

// stagesAt returns the stages that may be the current one at some point of the given instant.
func (f *fate) stagesAt(at instant) (stages []stage) {
	for _, c := range f.courses {
		for i, s := range c {
			if s.from.lo <= at && (i+1 == len(c) || at <= c[i+1].from.hi) {
				stages = append(stages, s)
			}
		}
	}
	return stages
}

// expiredBy returns when the lease has expired by every course, or never.
func (f *fate) expiredBy() (at instant) {
	for _, c := range f.courses {
		last := c[len(c)-1]
		at = max(at, last.expires, last.from.hi)
	}
	return at
}

// surelyLost reports whether every course has the lease lost before the given instant.
func (f *fate) surelyLost(before instant) bool {
	return !slices.ContainsFunc(f.courses, func(c course) bool {
		return !slices.ContainsFunc(c, func(s stage) bool { return s.lost && s.from.hi < before })
	})
}
