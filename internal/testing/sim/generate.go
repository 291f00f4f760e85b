package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/internal/leaf/draw"
)

// SeedBytes returns the input of [Decode] that a seed stands for.
func SeedBytes(seed uint64) (twists, ops []byte) {
	rng := rand.New(rand.NewPCG(seed, 0))
	const twistBytes = 200
	data := make([]byte, twistBytes+20+rng.IntN(300))
	for i := range data {
		data[i] = byte(rng.Uint32())
	}
	return data[:twistBytes], data[twistBytes:]
}

// FromSeed returns the schedule that a seed stands for.
func FromSeed(seed uint64) Schedule { return Decode(SeedBytes(seed)) }

// Decode makes a schedule from any bytes: its operations from ops, and its
// options and twists from twists.
func Decode(twists, ops []byte) Schedule {
	b := draw.Bytes(twists)
	s := Schedule{Options: drawOptions(&b)}
	if b.Chance(3) {
		return decodeReplacing(&b, ops, s.Options)
	}
	// Each of these blurs what the model can demand, so most schedules go without.
	races, jumps, callbacks := b.Chance(2), b.Chance(4), b.Chance(4) && !s.Options.Frozen

	plain := drawPlainOps(&b, ops, &s.Options)
	callback := func() Callback {
		if !callbacks || len(plain) == 0 || !b.Chance(3) {
			return Callback{}
		}
		kind := draw.One(&b, ephemeraltest.OpRead, ephemeraltest.OpOpen, ephemeraltest.OpCloseInstances, opClose)
		return Callback{kind, plain[b.Int(len(plain))].Addr}
	}
	if s.Options.Observer != "" {
		s.Options.InObserver = callback()
	}
	for i, p := range plain {
		op := Op{Op: p, Race: races && b.Chance(2)}
		if op.Race && b.Chance(2) {
			op.After = 0
		}
		if b.Chance(6) {
			op.Twist = cancelledContext
			if op.Kind == ephemeraltest.OpOpen {
				op.Twist = draw.One(&b, placeholder, placeholder, cancelledContext, renewingPlaceholder, managedAddress)
			}
		}
		switch op.Kind {
		case ephemeraltest.OpOpen:
			op.InRenew, op.InClose = callback(), callback()
		case ephemeraltest.OpRead:
			// Every settled moment is read anyway, so reads can be spared.
			if i >= len(plain)/2 && b.Chance(2) {
				op.Kind = opClose
			}
		}
		s.Ops = append(s.Ops, op)
		if jumps && b.Chance(4) {
			s.Ops = append(s.Ops, drawJump(&b)...)
		}
		if op.Kind == ephemeraltest.OpCloseInstances && races && b.Chance(3) {
			twin := Op{Op: ephemeraltest.Op{Kind: draw.One(&b, op.Kind, op.Kind, opClose), Addr: op.Addr}, Race: true}
			s.Ops = append(s.Ops, twin)
		}
	}
	if wait := draw.One(&b, 0, time.Second, 3*time.Second, 20*time.Second, 5*time.Minute); wait > 0 {
		s.Ops = append(s.Ops, Op{Op: ephemeraltest.Op{Kind: opClose, After: wait}, Race: races && b.Chance(2)})
	}
	return s
}

// drawJump returns a jump, and at times a quiet spell after it in which only
// its own timer can tell the tracker that it has slept.
func drawJump(b *draw.Bytes) []Op {
	ops := []Op{{
		Op:   ephemeraltest.Op{Kind: opJump, After: draw.One(b, 0, 70*time.Millisecond, time.Second)},
		Jump: draw.One(b, time.Hour, time.Hour, time.Second, 20*time.Second, 4*time.Minute, -time.Second, -time.Minute),
	}}
	if b.Chance(2) {
		ops = append(ops, Op{Op: ephemeraltest.Op{Kind: ephemeraltest.OpRead, After: 2 * time.Minute}})
	}
	return ops
}

// drawOptions leaves most trackers with no option but their clock.
func drawOptions(b *draw.Bytes) Options {
	const ms, s = time.Millisecond, time.Second
	o := defaults
	o.Jitter = uint64(b.Int(256))
	o.Mock = b.Chance(8)
	o.Frozen = o.Mock && b.Chance(4)
	if b.Int(16) < 9 {
		return o
	}
	o.Observer = draw.One(b, "", "", healthyObserver, healthyObserver, healthyObserver, slowObserver, stuckObserver, panickingObserver)
	if b.Int(4) == 0 {
		return o
	}
	o.Retries = draw.One(b, noCap, noCap, 0, 1, 2, 5)
	o.CloseRetries = draw.One(b, noCap, noCap, 0, 1, 2)
	o.Outage = draw.One(b, o.Outage, 5*s, 20*s, 60*s)
	o.RenewTimeout = draw.One(b, o.RenewTimeout, 0, s, 2*s, 5*s)
	o.MinInterval = draw.One(b, o.MinInterval, o.MinInterval, 0, ms, s, 5*s)
	o.Backoff = draw.One(b, o.Backoff, 100*ms, 2*s)
	o.MaxBackoff = draw.One(b, o.MaxBackoff, 2*s, 5*s)
	o.Grace = draw.One(b, o.Grace, o.Grace, 0, 100*ms, s, 60*s)
	o.CloseTimeout = draw.One(b, o.CloseTimeout, s, 2*s, 60*s)
	o.Shutdown = draw.One(b, o.Shutdown, s, 10*s, 60*s)
	o.Concurrency = draw.One(b, o.Concurrency, 1, 1, 2, 3)
	return o
}

// drawOps returns operations of the public kit, and adds what its decoders
// leave out: final failures and outages.
func drawOps(b *draw.Bytes, data []byte) []ephemeraltest.Op {
	const s = time.Second
	ops := ephemeraltest.DecodeExtendedSchedule(data)
	var downAfter, downFor time.Duration
	if b.Chance(4) {
		downAfter, downFor = draw.One(b, 0, s, 3*s, 20*s), draw.One(b, 2*s, 8*s, 45*s)
	}
	finals := b.Chance(2)
	for i := range ops {
		if ops[i].Kind != ephemeraltest.OpOpen {
			continue
		}
		script := &ops[i].Script
		script.Backend.DownAfter, script.Backend.DownFor = downAfter, downFor
		if finals && b.Chance(2) {
			script.Close.Final = script.Close.Outcome == ephemeraltest.Fail
			makeFailuresFinal(draw.One(b, script.Renew, script.Renew, script.Reopen, script.FirstCloses))
		}
	}
	return ops
}

func makeFailuresFinal(steps []ephemeraltest.Step) {
	for i := range steps {
		steps[i].Final = steps[i].Final || steps[i].Outcome == ephemeraltest.Fail
	}
}

// drawPlainOps returns operations in which nothing is replaced.
func drawPlainOps(b *draw.Bytes, data []byte, o *Options) []ephemeraltest.Op {
	if b.Chance(4) {
		return ephemeraltest.DecodeSchedule(data)
	}
	ops := drawOps(b, data)
	for i := range ops {
		ops[i].Script.Reopen = nil
	}
	switch b.Int(3) {
	case 0:
		crowd(ops)
		if o.Concurrency != defaults.Concurrency {
			o.Concurrency = draw.One(b, 1, 2, 3, 3)
		}
	case 1:
		chain(b, ops)
	}
	return ops
}

// crowd leaves only leases that can all close at once, which is where narrowing shows.
func crowd(ops []ephemeraltest.Op) {
	for i := range ops {
		if op := &ops[i]; op.Kind == ephemeraltest.OpOpen {
			op.DependsOn, op.Script.RenewAfter, op.Script.Renew = nil, 0, nil
		} else {
			op.Kind = ephemeraltest.OpRead
		}
	}
}

// chain opens leases from one another, and then closes their resources one by
// one in any order, side by side or in turn.
func chain(b *draw.Bytes, ops []ephemeraltest.Op) {
	opens := (len(ops) + 1) / 2
	for i := range ops {
		op := &ops[i]
		if i >= opens {
			after := draw.One(b, 0, 0, 500*time.Millisecond, time.Second, 2*time.Second)
			*op = ephemeraltest.Op{Kind: ephemeraltest.OpCloseInstances, Addr: ops[b.Int(opens)].Addr, After: after}
		} else if op.Kind == ephemeraltest.OpOpen && i > 0 {
			op.DependsOn = []addrs.ConfigResource{ops[b.Int(i)].Addr.ConfigResource()}
		}
	}
}

// decodeReplacing makes a schedule whose leases are replaced.
func decodeReplacing(b *draw.Bytes, data []byte, o Options) Schedule {
	const s = time.Second
	o.Concurrency = defaults.Concurrency
	if o.Observer == slowObserver || o.Observer == stuckObserver {
		o.Observer = ""
	}
	o.Replacing = replacingDefaults
	r := &o.Replacing
	if len(trackerOptions(o, nil)) > 0 {
		r.Drain = draw.One(b, r.Drain, s, 10*s)
	}
	r.FetchFrom, r.ReleaseAfter = draw.One(b, 0, 0, 0, 0, 30*s, -1), draw.One(b, 0, 0, s, 20*s, -1)

	races, cycles := b.Chance(3), b.Chance(8)
	// Ties and cycles would blur when CloseInstances gets past its dependents, and
	// with that all that may be replaced meanwhile. The other schedules have them.
	calm, closes := b.Chance(2), false
	var ops, opens []Op
	for _, plain := range drawOps(b, data) {
		op := Op{Op: plain, Race: races && b.Chance(2)}
		reopens := op.Kind == ephemeraltest.OpOpen && slices.ContainsFunc(opens, func(o Op) bool { return o.Addr == op.Addr })
		if reopens || calm && op.Kind != ephemeraltest.OpOpen || cycles && op.Kind == ephemeraltest.OpCloseInstances {
			op.Op = ephemeraltest.Op{Kind: ephemeraltest.OpRead, Addr: op.Addr, After: op.After}
		}
		if op.Kind == ephemeraltest.OpOpen {
			entangle(b, &op, opens, cycles)
			opens = append(opens, op)
		}
		closes = closes || op.Kind == ephemeraltest.OpCloseInstances
		op.Race = op.Race && (!closes || op.After > 0)
		ops = append(ops, op)
	}
	ops = append(ops, Op{Op: ephemeraltest.Op{Kind: opClose, After: draw.One(b, 20*s, s, 3*s, 60*s, 400*s)}, Race: races && b.Chance(2)})
	return Schedule{o, ops}
}

// entangle makes an opening depend on earlier ones, or end together with one.
func entangle(b *draw.Bytes, op *Op, earlier []Op, cycles bool) {
	for i := 0; i < len(earlier) && i < 3; i++ {
		if b.Chance(2) {
			op.DependsOn = append(op.DependsOn, earlier[b.Int(len(earlier))].Addr.ConfigResource())
		}
	}
	if len(earlier) > 0 && b.Chance(4) {
		op.Script, op.After = earlier[len(earlier)-1].Script, 0
	} else if b.Chance(32) {
		op.Script.TTL = -time.Second // every successor has expired on arrival
	}
	op.Creeps = b.Chance(6)
	if !cycles {
		name := op.Addr.Resource.Resource.Name
		op.DependsOn = slices.DeleteFunc(op.DependsOn, func(r addrs.ConfigResource) bool { return r.Resource.Name >= name })
	}
	if len(op.DependsOn) == 0 {
		op.DependsOn = nil // as it reads back from JSON
	}
}
