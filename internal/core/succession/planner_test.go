package succession

import (
	"testing"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
)

// A step reads every series, and a close waits for it. So one for each lease would
// take a large close past its bound.
func TestLargeCloseNeedsOneStep(t *testing.T) {
	var now alarm.Instant
	var graph depends.Graph[int]
	p := New(Config{Limit: 1}, &graph)
	var all []*Generation[int]
	for i := range 100 {
		m := new(depends.Member[int])
		graph.Add(m, i, addrs.ConfigResource{}, nil)
		all = append(all, p.Add(now, m, 0, Times{}))
	}
	for _, g := range all {
		p.Closing(g)
	}
	p.Step(now)
	steps := 0
	for _, g := range all {
		p.Closed(g)
		if p.Deadline(now) <= now.Elapsed {
			p.Step(now)
			steps++
		}
	}
	if steps != 1 || len(p.order) != 0 {
		t.Errorf("%d steps, and %d blocks are left; want 1 and 0", steps, len(p.order))
	}
}
