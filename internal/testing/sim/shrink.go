package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tflease/tflease/ephemeraltest"
)

// Explain shrinks s, which gave b, and returns a report for people: the
// breach, a small schedule that breaks the same rule, and its timeline.
func Explain(t *testing.T, s Schedule, b *Breach) string {
	shrunk := shrink(s, func(s Schedule) bool {
		// A breach that needs a race shows only on some runs.
		for range 4 {
			if again := Run(t, s); again != nil && again.Rule == b.Rule {
				b = again
				return true
			}
		}
		return false
	})
	return fmt.Sprintf("%v\n\nschedule, shrunk from %d operations to %d:\n%v\ntimeline (time#round):\n%s",
		b, len(s.Ops), len(shrunk.Ops), shrunk, b.Timeline)
}

// shrink returns a schedule that fails, of which no simplification does.
func shrink(s Schedule, fails func(Schedule) bool) Schedule {
	// Going round, rather than back to the start after each success, spares
	// trying the same hopeless simplifications again and again.
	for next, misses := 0, 0; ; {
		candidates := simplifications(s)
		for ; misses < len(candidates); misses, next = misses+1, next+1 {
			next %= len(candidates)
			if fails(candidates[next]) {
				break
			}
		}
		if misses >= len(candidates) {
			return s
		}
		s, misses = candidates[next], 0
	}
}

// simplifications returns the schedules that are one step simpler than s.
func simplifications(s Schedule) (all []Schedule) {
	for i, op := range s.Ops {
		without := slices.Delete(slices.Clone(s.Ops), i, i+1)
		if i < len(without) && op.After > 0 {
			sameTimes := slices.Clone(without)
			sameTimes[i].After += op.After
			all = append(all, Schedule{s.Options, sameTimes})
		}
		all = append(all, Schedule{s.Options, without})
	}
	for _, o := range simplerOptions(s.Options) {
		all = append(all, Schedule{o, s.Ops})
	}
	if s.Options.Replacing.On && !slices.ContainsFunc(s.Ops, func(op Op) bool { return len(op.Script.Reopen) > 0 }) {
		plain := s
		plain.Options.Replacing = Replacing{}
		all = append(all, plain)
	}
	for i := range s.Ops {
		for _, op := range simplerOps(s.Ops[i]) {
			ops := slices.Clone(s.Ops)
			ops[i] = op
			all = append(all, Schedule{s.Options, ops})
		}
	}
	return all
}

// variants collects copies of a value, each with one field changed.
type variants[T any] struct {
	draft T
	all   []T
}

// try adds a copy of the draft in which field, a part of it, has the given value.
func try[T any, F comparable](v *variants[T], field *F, value F) {
	if old := *field; old != value {
		*field = value
		v.all = append(v.all, v.draft)
		*field = old
	}
}

func tryDuration[T any](v *variants[T], d *time.Duration) {
	try(v, d, 0)
	if rounded := d.Round(time.Millisecond); rounded != 0 {
		try(v, d, rounded)
	}
}

func simplerOptions(options Options) []Options {
	v := &variants[Options]{draft: options}
	o := &v.draft
	try(v, &o.Frozen, false)
	try(v, &o.Mock, o.Frozen)
	try(v, &o.InObserver, Callback{})
	try(v, &o.Observer, "")
	try(v, &o.Jitter, 0)
	try(v, &o.Retries, noCap)
	try(v, &o.CloseRetries, noCap)
	try(v, &o.Outage, defaults.Outage)
	if r := &o.Replacing; r.On {
		try(v, &r.Drain, replacingDefaults.Drain)
		try(v, &r.FetchFrom, 0)
		try(v, &r.ReleaseAfter, 0)
	}
	try(v, &o.RenewTimeout, defaults.RenewTimeout)
	try(v, &o.MinInterval, defaults.MinInterval)
	try(v, &o.Backoff, defaults.Backoff)
	try(v, &o.MaxBackoff, defaults.MaxBackoff)
	try(v, &o.Grace, defaults.Grace)
	try(v, &o.CloseTimeout, defaults.CloseTimeout)
	try(v, &o.Shutdown, defaults.Shutdown)
	try(v, &o.Concurrency, defaults.Concurrency)
	return v.all
}

func simplerOps(op Op) []Op {
	v := &variants[Op]{draft: op}
	o := &v.draft
	try(v, &o.Race, false)
	try(v, &o.Creeps, false)
	try(v, &o.Twist, "")
	try(v, &o.InRenew, Callback{})
	try(v, &o.InClose, Callback{})
	try(v, &o.Script.HideTTL, false)
	try(v, &o.Script.Close, ephemeraltest.Step{})
	try(v, &o.Script.Backend, ephemeraltest.Backend{})
	tryDuration(v, &o.After)
	tryDuration(v, &o.Script.MaxTTL)
	tryDuration(v, &o.Script.TTL)
	tryDuration(v, &o.Script.RenewAfter)
	for _, step := range simplerSteps(op.Script.Close) {
		try(v, &o.Script.Close, step)
	}
	for i := range op.DependsOn {
		simpler := op
		simpler.DependsOn = slices.Delete(slices.Clone(op.DependsOn), i, i+1)
		v.all = append(v.all, simpler)
	}
	script := &o.Script
	tryLists(v, &script.FirstCloses, len(script.FirstCloses), true)
	// The last step of these stays, or goes with the rest: it is what ends them.
	tryLists(v, &script.Renew, len(script.Renew)-1, script.RenewAfter == 0)
	tryLists(v, &script.Reopen, len(script.Reopen)-1, true)
	return v.all
}

// tryLists adds copies of the draft in which one of the first n steps is gone
// or simpler, and, if they are optional, one with no steps at all.
func tryLists(v *variants[Op], field *[]ephemeraltest.Step, n int, optional bool) {
	steps := *field
	with := func(simpler []ephemeraltest.Step) {
		*field = simpler
		v.all = append(v.all, v.draft)
		*field = steps
	}
	if optional && len(steps) > 0 {
		with(nil)
	}
	for i := range max(n, 0) {
		with(slices.Delete(slices.Clone(steps), i, i+1))
		for _, step := range simplerSteps(steps[i]) {
			with(slices.Replace(slices.Clone(steps), i, i+1, step))
		}
	}
}

func simplerSteps(step ephemeraltest.Step) []ephemeraltest.Step {
	v := &variants[ephemeraltest.Step]{draft: step}
	s := &v.draft
	try(v, &s.Outcome, ephemeraltest.Succeed)
	try(v, &s.Final, false)
	try(v, &s.IgnoreContext, false)
	try(v, &s.Message, "")
	try(v, &s.Warning, "")
	try(v, &s.Rotate, false)
	tryDuration(v, &s.Delay)
	tryDuration(v, &s.RenewAfter)
	return v.all
}
