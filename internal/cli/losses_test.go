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
		events        []ephemeral.Event
		stop, revived bool
	}{
		"lost, with an attempt under way": {events: []ephemeral.Event{lost, replacing}},
		"lost, then a failure":            {events: []ephemeral.Event{lost, replacing, failed}, stop: true},
		"a failure, then lost":            {events: []ephemeral.Event{replacing, failed, replacing, lost}, stop: true},
		"a failure after a successor":     {events: []ephemeral.Event{lost, replacing, replaced, replacing, failed}},
		"a failure after the same value":  {events: []ephemeral.Event{lost, replacing, renewed, replacing, failed}, revived: true},
		"lost after a mended failure":     {events: []ephemeral.Event{replacing, failed, replacing, renewed, lost}},
		"lost after a refusal":            {events: []ephemeral.Event{replacing, refused, renewed, lost}, stop: true},
		"lost after a mended refusal":     {events: []ephemeral.Event{replacing, refused, replacing, renewed, lost}},
	} {
		l, revived := newLosses(Options{StopOnLost: true}), false
		for _, e := range c.events {
			revived = l.observe(e, true) || revived
		}
		if l.happened() != c.stop || revived != c.revived {
			t.Errorf("%s: stopped %v and revived %v, want %v and %v", name, l.happened(), revived, c.stop, c.revived)
		}
	}
}
