package cli

import (
	"testing"
	"time"

	"github.com/tflease/tflease/ephemeral"
)

func TestWhenALossStopsTheJob(t *testing.T) {
	var (
		lost      = ephemeral.Event{Kind: ephemeral.EventLost}
		renewed   = ephemeral.Event{Kind: ephemeral.EventRenewed} // or a Reopen gave the same value
		replacing = ephemeral.Event{Kind: ephemeral.EventReplacing}
		replaced  = ephemeral.Event{Kind: ephemeral.EventReplaced}
		failed    = ephemeral.Event{Kind: ephemeral.EventReplaceRetrying, RenewAt: time.Unix(1, 0)}
		refused   = ephemeral.Event{Kind: ephemeral.EventReplaceRetrying}
	)
	for name, c := range map[string]struct {
		events             []ephemeral.Event
		stop, replacedLost bool
	}{
		"lost, with an attempt under way":  {events: []ephemeral.Event{lost, replacing}},
		"lost, then a failure":             {events: []ephemeral.Event{lost, replacing, failed}, stop: true},
		"a failure, then lost":             {events: []ephemeral.Event{replacing, failed, replacing, lost}, stop: true},
		"a failure after a successor":      {events: []ephemeral.Event{lost, replacing, replaced, replacing, failed}, replacedLost: true},
		"a failure after the same value":   {events: []ephemeral.Event{lost, replacing, renewed, replacing, failed}},
		"a successor after the same value": {events: []ephemeral.Event{lost, replacing, renewed, replacing, replaced}},
		"lost after a mended failure":      {events: []ephemeral.Event{replacing, failed, replacing, renewed, lost}},
		"lost after a refusal":             {events: []ephemeral.Event{replacing, refused, renewed, lost}, stop: true},
		"lost after a mended refusal":      {events: []ephemeral.Event{replacing, refused, replacing, renewed, lost}},
	} {
		l, replacedLost := newLosses(Options{StopOnLost: true}), false
		for _, e := range c.events {
			replacedLost = l.observe(e, true) || replacedLost
		}
		if l.happened() != c.stop || replacedLost != c.replacedLost {
			t.Errorf("%s: stopped %v and replaced a lost lease %v, want %v and %v", name, l.happened(), replacedLost, c.stop, c.replacedLost)
		}
	}
}
