package sim

import (
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
)

// A lease is asked for by the first close that names it. It is claimed, so that
// its close is sure to follow, once all its dependents are too (C5).

// asked returns when a close first asked for l.
func (m *model) asked(l *lease) window {
	w := noWindow
	for _, c := range m.closings {
		if c.matches(l) && !c.precedes(l.register) {
			w.lo = min(w.lo, c.begin.at)
		}
		if c.matches(l) && l.register.precedes(c.span) {
			w.hi = min(w.hi, c.begin.at)
		}
	}
	// Of a registration and a Close that race, the tracker accepts only one that came first.
	w.hi = min(w.hi, max(m.final(), l.register.begin.at))
	return w
}

// final returns when the tracker's first Close began.
func (m *model) final() instant {
	i := slices.IndexFunc(m.closings, func(c *closing) bool { return c.all })
	return m.closings[i].begin.at
}

// claimed returns when l was claimed.
func (m *model) claimed(l *lease) window {
	if w, known := m.claims[l]; known {
		return w
	}
	w, cyclic := m.asked(l), m.dependsOn(l, l)
	for before := noWindow; w != before; {
		before = w
		for _, d := range m.leases {
			if !d.accepted() || d.origin != nil {
				continue
			}
			registered := d.register.begin.at
			switch {
			case cyclic:
				// Which dependencies count changes as leases come and go.
				if registered <= w.hi && m.dependsOn(d, l) {
					w.hi = max(w.hi, m.asked(d).hi)
				}
			case d.names(l):
				if registered < w.lo && d.hasImpl() {
					w.lo = max(w.lo, m.claimed(d).lo)
				}
				if registered <= w.hi {
					w.hi = max(w.hi, m.claimed(d).hi)
				}
			}
		}
	}
	m.claims[l] = w
	return w
}

// patience returns until when CloseInstances waits for dependents to begin to close.
func (m *model) patience(c *closing) instant {
	o := m.options
	if o.Grace == defaultGrace {
		return c.begin.at.add(min(time.Second, o.Shutdown/2))
	}
	return c.begin.at.add(min(o.Grace, o.Shutdown/2))
}

// start returns the latest instant at which c stops waiting for dependents to begin to close.
func (m *model) start(c *closing) instant {
	at := c.begin.at
	for _, l := range m.leases {
		if !c.all && c.matches(l) && l.accepted() && l.origin == nil && !c.precedes(l.register) {
			at = max(at, m.claimed(l).hi)
		}
	}
	return min(at, m.patience(c))
}

// covers reports whether c surely has to wait until l is closed.
func (m *model) covers(c *closing, l *lease) bool {
	if !c.matches(l) || c.from != (caller{}) || !l.register.precedes(c.span) {
		return false
	}
	if at := m.claimed(l).hi; c.all || at < max(c.begin.at, m.patience(c)) {
		return true
	}
	return !slices.ContainsFunc(m.leases, func(d *lease) bool { return d.names(l) })
}

// dependsOn reports whether any chain of dependencies may lead from a's
// resource to b's. It is generous: it counts leases that are long closed.
func (m *model) dependsOn(a, b *lease) bool {
	from := a.addr.ConfigResource()
	reached, known := m.inputs[from]
	if !known {
		for queue := []addrs.ConfigResource{from}; len(queue) > 0; queue = queue[1:] {
			for _, l := range m.leases {
				for _, dep := range l.op.DependsOn {
					if l.addr.ConfigResource() == queue[0] && !slices.Contains(reached, dep) {
						reached, queue = append(reached, dep), append(queue, dep)
					}
				}
			}
		}
		m.inputs[from] = reached
	}
	return slices.Contains(reached, b.addr.ConfigResource())
}
