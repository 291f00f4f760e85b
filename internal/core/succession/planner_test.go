package succession

import (
	"testing"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/alarm"
)

// A step reads every line, and a close waits for it. So one for each lease would
// take a large close past its bound.
func TestLargeCloseNeedsOneStep(t *testing.T) {
	var now alarm.Instant
	p := New[int](Config{Limit: 1})
	var all []*Generation[int]
	for i := range 100 {
		all = append(all, p.Add(now, i, addrs.ConfigResource{}, nil, Times{}))
	}
	for _, g := range all {
		p.Closing(g)
	}
	p.Step(now)
	steps := 0
	for _, g := range all {
		if p.Closed(g); p.Deadline(now) <= now.Elapsed {
			p.Step(now)
			steps++
		}
	}
	if steps != 1 || len(p.graph.order) != 0 {
		t.Errorf("%d steps, and %d blocks are left; want 1 and 0", steps, len(p.graph.order))
	}
}
