package sim

import (
	"slices"

	"github.com/tflease/tflease/ephemeral"
)

// hearsAll reports whether the observer keeps up, and so is owed every event.
func (m *model) hearsAll() bool {
	o := m.options
	return (o.Observer == healthyObserver || o.Observer == panickingObserver) && o.InObserver == Callback{}
}

// eventsOf returns l's events. Events name only an address, so ok is false
// where l shares its own with another lease.
func (m *model) eventsOf(l *lease) (events []event, ok bool) {
	if !l.accepted() || !l.hasImpl() || slices.ContainsFunc(m.leases, func(o *lease) bool { return o != l && o.addr == l.addr }) {
		return nil, false
	}
	for _, e := range m.events {
		if e.Addr == l.addr {
			events = append(events, e)
		}
	}
	return events, true
}

// mayFollow lists what the observer may hear of an instance after each event.
var mayFollow = map[ephemeral.EventKind][]ephemeral.EventKind{
	ephemeral.EventRegistered:    {ephemeral.EventRenewing, ephemeral.EventLost, ephemeral.EventClosing},
	ephemeral.EventRenewing:      {ephemeral.EventRenewed, ephemeral.EventRetrying, ephemeral.EventLost, ephemeral.EventClosing},
	ephemeral.EventRenewed:       {ephemeral.EventRenewing, ephemeral.EventRenewed, ephemeral.EventLost, ephemeral.EventClosing},
	ephemeral.EventRetrying:      {ephemeral.EventRenewing, ephemeral.EventRenewed, ephemeral.EventLost, ephemeral.EventClosing},
	ephemeral.EventLost:          {ephemeral.EventClosing},
	ephemeral.EventClosing:       {ephemeral.EventCloseRetrying, ephemeral.EventClosed},
	ephemeral.EventCloseRetrying: {ephemeral.EventCloseRetrying, ephemeral.EventClosed},
	ephemeral.EventClosed:        {ephemeral.EventClosing},
}

// checkEvents judges the order and the timeliness of the events (D2).
func (m *model) checkEvents() *Breach {
	for _, f := range m.efforts {
		l := f.lease
		if !l.accepted() {
			continue
		}
		events, _ := m.eventsOf(l)
		for i, e := range events {
			if m.options.Observer != panickingObserver && slices.ContainsFunc(m.events, func(d event) bool {
				return d.Kind == ephemeral.EventDropped && d.seq < e.seq
			}) {
				break // there may be gaps from here on
			}
			if i == 0 && e.Kind != ephemeral.EventRegistered || i > 0 && !slices.Contains(mayFollow[events[i-1].Kind], e.Kind) {
				return breach("D2", "%s: the event %v at %v is out of order", l.name, e.Kind, e.at)
			}
		}
		if !m.hearsAll() {
			continue
		}
		i := slices.IndexFunc(m.events, func(e event) bool {
			return e.Addr == l.addr && e.Kind == ephemeral.EventClosed && (e.at == f.finish || e.at == f.latest)
		})
		if i < 0 {
			return breach("D2", "%s: the observer does not hear of its close at %v", l.name, f.finish)
		}
		if c := f.owner; c.all && c.from == (caller{}) && m.events[i].seq > c.end.seq {
			return breach("D2", "%s: %v returns before the observer has heard of its close", l.name, c)
		}
	}
	for _, e := range m.events {
		if m.hearsAll() && wall(e.Time) != m.wallAt(e.at) {
			return breach("D2", "the event %v of %s at %v has the time %v", e.Kind, e.Addr, e.at, wall(e.Time))
		}
	}
	return nil
}

// checkHeard judges whether the observer heard of all that happened in a life.
func (lf *life) checkHeard() *Breach {
	events, ok := lf.eventsOf(lf.lease)
	if !ok || !lf.hearsAll() {
		return nil
	}
	for _, kind := range []ephemeral.EventKind{ephemeral.EventRenewing, ephemeral.EventRenewed, ephemeral.EventRetrying, ephemeral.EventLost} {
		got := countKind(events, kind)
		// One more may tell of what happened during the grace.
		if want := lf.heard[kind]; got < want || got > want+1 {
			return breach("D2", "the observer hears %v %d times, not %d", kind, got, want)
		}
	}
	if got := countKind(events, ephemeral.EventClosing) + countKind(events, ephemeral.EventCloseRetrying); got != len(lf.lease.closes) {
		return breach("D2", "the observer hears of %d calls of Close, not %d", got, len(lf.lease.closes))
	}
	return nil
}

func countKind(events []event, kind ephemeral.EventKind) (n int) {
	for _, e := range events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}
