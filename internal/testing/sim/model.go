package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// A model holds a history, and what the contract makes of it.
//
// It does not predict one right history, because the contract allows many:
// ties, jitter and races may fall either way. It works out windows in which
// things may happen, and objects to what lies outside them.
type model struct {
	*history
	fates   map[*lease]*fate
	efforts []*effort

	// Answers that are asked for again and again.
	claims map[*lease]window
	inputs map[addrs.ConfigResource][]addrs.ConfigResource
}

// A fate is how a lease came to its end.
type fate struct {
	*effort         // the first to close it; nil without an Impl
	second  *effort // that of the tracker's Close, if the first left it open

	shown window // when references stopped giving it
	reads []read // those that gave its value

	courses   []course // of a lease that may be replaced: each way to explain its renewals
	anyCourse bool     // there were too many to keep
}

// judge returns the first breach of the contract in h, or nil.
func judge(h *history) *Breach {
	m := &model{history: h, fates: map[*lease]*fate{}, claims: map[*lease]window{}, inputs: map[addrs.ConfigResource][]addrs.ConfigResource{}}
	// Each check relies on those before it.
	checks := []func() *Breach{
		m.checkBounds,
		m.eachLease(m.checkAdmission),
		m.eachLease(m.findFate),
		m.eachEffort(m.checkCalls),
		m.eachEffort(m.checkSequence),
		m.eachEffort(m.checkRetries),
		m.eachEffort(m.checkTurn),
		m.eachEffort(m.checkNarrowing),
		m.checkReturns,
		m.checkReads,
		m.checkReports,
		m.eachLease(m.checkLife),
		m.checkEvents,
	}
	if h.options.Replacing.On {
		checks = m.replacementChecks()
	}
	if h.options.Frozen {
		checks = []func() *Breach{m.checkFrozen}
	}
	for _, check := range checks {
		if b := check(); b != nil {
			return b
		}
	}
	if h.timers > 0 {
		return breach("C7", "%d timers are running after Close", h.timers)
	}
	return nil
}

func (m *model) eachLease(check func(*lease) *Breach) func() *Breach {
	return func() *Breach {
		for _, l := range m.leases {
			if b := check(l); b != nil {
				b.Text = l.name + ": " + b.Text
				return b
			}
		}
		return nil
	}
}

func (m *model) eachEffort(check func(*effort) *Breach) func() *Breach {
	return func() *Breach {
		for _, e := range m.efforts {
			if b := check(e); b != nil {
				b.Text = e.lease.name + ": " + b.Text
				return b
			}
		}
		return nil
	}
}

// checkAdmission judges whether RegisterInstance was right to accept or refuse l.
func (m *model) checkAdmission(l *lease) *Breach {
	var must string
	var may bool
	if l.op.Twist == managedAddress || l.op.Twist == renewingPlaceholder {
		must = "it is not valid"
	}
	for _, c := range m.closings {
		may = may || c.all && !l.register.precedes(c.span)
		if c.all && c.precedes(l.register) {
			must = "the tracker is closed"
		}
	}
	for _, old := range m.leases {
		if old == l || old.addr != l.addr || !old.accepted() || !old.hasImpl() || l.register.precedes(old.register) {
			continue
		}
		may = may || !slices.ContainsFunc(m.closings, func(c *closing) bool {
			return c.matches(old) && old.register.precedes(c.span) && c.precedes(l.register)
		})
		// Of two that raced, l may have come first and been closed or replaced.
		if !m.mayCloseBetween(old, l) && (old.register.precedes(l.register) || l.hasImpl() && !m.mayCloseBetween(l, old)) {
			must = old.name + " is open at its address"
		}
	}
	switch {
	case l.accepted() && must != "":
		return breach("R1", "accepted although %s", must)
	case l.accepted() && (len(l.diags) > 0 || l.register.end.at != l.register.begin.at):
		return breach("R4", "accepted, but with a wait or with diagnostics")
	case !l.accepted() && must == "" && !may:
		return breach("R2", "refused for no reason")
	}
	return nil
}

func (m *model) mayCloseBetween(old, next *lease) bool {
	return slices.ContainsFunc(m.closings, func(c *closing) bool {
		return c.matches(old) && !c.precedes(old.register) && !next.register.precedes(c.span)
	})
}

// checkReads judges the reads that gave no value. The rest depend on whether
// the lease was lost, and are left for checkLife.
func (m *model) checkReads() *Breach {
	for _, r := range m.reads {
		at := r.begin.at
		if r.end.at != at {
			return breach("R4", "%v, only at %v", r, r.end.at)
		}
		if r.value.IsKnown() {
			i := slices.IndexFunc(m.leases, func(l *lease) bool { return l.addr == r.addr && l.value.RawEquals(r.value) })
			if i < 0 || !m.leases[i].accepted() || at > m.fates[m.leases[i]].shown.hi {
				return breach("R3", "%v, which is not the marked value of an open instance", r)
			}
			f := m.fates[m.leases[i]]
			f.reads = append(f.reads, r)
		} else if why := m.objectToUnknown(r.addr, at, r.live); why != "" {
			return breach("R3", "%v, although %s", r, why)
		}
	}
	return nil
}

// objectToUnknown says why a read could not give an unknown value, if it could not.
func (m *model) objectToUnknown(addr addrs.AbsResourceInstance, at instant, live bool) string {
	resource := addr.ConfigResource()
	var (
		surelyKnown, maybeKnown bool
		maybeClosed             bool
		closedAt, openedAt      instant = -1, -1 // this instance; any of its resource
	)
	for _, l := range m.leases {
		registered := l.register.begin.at
		if !l.accepted() || registered > at || l.addr.ConfigResource() != resource {
			continue
		}
		f := m.fates[l]
		open := registered < at && at < f.shown.lo
		if l.addr == addr {
			if open {
				return l.name + " is open there"
			}
			maybeClosed = maybeClosed || f.shown.lo <= at
			if f.shown.hi < at {
				closedAt = max(closedAt, m.asked(l).lo)
			}
		}
		openedAt = max(openedAt, registered)
		surelyKnown = surelyKnown || open && at < m.asked(l).lo
		maybeKnown = maybeKnown || at <= f.shown.hi || m.closingAt(at)
	}
	switch {
	case live && !maybeKnown:
		return "the resource is not known"
	case live && closedAt > openedAt:
		return "its close has begun"
	case !live && surelyKnown && !maybeClosed:
		return "the resource is known"
	}
	return ""
}

// closingAt reports whether any close is under way. The contract does not say
// at which point of one a resource is forgotten.
func (m *model) closingAt(at instant) bool {
	return slices.ContainsFunc(m.closings, func(c *closing) bool { return c.begin.at <= at && at <= c.end.at })
}

// checkReports judges the form of all diagnostics. Their substance is for checkLife.
func (m *model) checkReports() *Breach {
	for _, l := range m.leases {
		for _, d := range l.diags {
			if d.Subject == nil || d.Subject.Filename != l.name {
				return breach("D1", "%q from the registration of %s does not point at it", d.Summary, l.name)
			}
		}
	}
	for _, c := range m.closings {
		var previous *addrs.AbsResourceInstance
		for _, d := range c.diags {
			extra, _ := d.Extra.(*ephemeral.DiagnosticExtra)
			i := slices.IndexFunc(m.leases, func(l *lease) bool { return d.Subject != nil && d.Subject.Filename == l.name })
			if extra == nil || i < 0 || extra.Addr != m.leases[i].addr {
				return breach("D1", "%q from %v does not lead to an instance and its block", d.Summary, c)
			}
			name, text := extra.Addr.String(), d.Summary+"\n"+d.Detail
			switch {
			case previous != nil && extra.Addr.Compare(*previous) < 0:
				return breach("D1", "%v reports on %s after %s", c, name, previous)
			case !strings.Contains(text, name):
				return breach("D1", "%q from %v does not name %s", d.Summary, c, name)
			case strings.Contains(text, secretPrefix) || strings.Contains(text, privatePrefix):
				return breach("D3", "%q from %v shows a secret", text, c)
			case !slices.ContainsFunc(m.efforts, func(e *effort) bool { return e.lease == m.leases[i] && e.owner == c }):
				return breach("C1", "%v reports %q of %s, which it did not close", c, d.Summary, m.leases[i].name)
			}
			previous = &extra.Addr
		}
	}
	return nil
}

// wallAt returns the wall clock's reading at i.
func (m *model) wallAt(i instant) time.Duration {
	var jumped time.Duration
	for _, j := range m.jumps {
		if j.at <= i {
			jumped = j.total
		}
	}
	return i.time() + jumped
}

// whenWall returns when a tracker that learns of the wall time t at since,
// and may not act before notBefore, is to act on it. That is exact unless the
// clock jumps meanwhile, which the tracker has a minute to notice (N7).
func (m *model) whenWall(t time.Time, since, notBefore instant) window {
	if t.IsZero() {
		return noWindow
	}
	w := noWindow
	var jumped, slack time.Duration
	from := max(since, notBefore)
	for i := 0; ; i++ {
		next := jump{stamp: notYet}
		if i < len(m.jumps) {
			next = m.jumps[i]
		}
		if reached := max(from, instantAt(wall(t)-jumped)); reached < next.at {
			w = window{min(w.lo, reached), reached.add(slack)}
			if w.hi < next.at {
				return w
			}
		}
		from, jumped = max(from, next.at), next.total
		if next.at > since {
			slack = time.Minute
		}
	}
}
