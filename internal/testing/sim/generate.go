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
	races, jumps, callbacks := b.Chance(2), b.Chance(4), b.Chance(4)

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

func drawOptions(b *draw.Bytes) Options {
	const ms, s = time.Millisecond, time.Second
	o := defaults
	o.Retries = draw.One(b, 0, 0, 1, 2, 5)
	o.Jitter = uint64(b.Int(256))
	o.Observer = draw.One(b, "", "", healthyObserver, healthyObserver, healthyObserver, slowObserver, stuckObserver, panickingObserver)
	o.Mock = b.Chance(8)
	o.CloseRetries = draw.One(b, 0, 0, 0, 1, 2)
	if b.Chance(4) {
		o.Outage = draw.One(b, 5*s, 5*s, 20*s, 60*s, -1)
	}
	if b.Int(4) == 0 {
		return o
	}
	o.RenewTimeout = draw.One(b, o.RenewTimeout, 0, s, 2*s, 5*s)
	o.MinInterval = draw.One(b, o.MinInterval, o.MinInterval, 0, ms, s, 5*s)
	o.Backoff = draw.One(b, o.Backoff, 100*ms, 2*s)
	o.MaxBackoff = draw.One(b, o.MaxBackoff, 2*s, 5*s)
	o.Grace = draw.One(b, o.Grace, o.Grace, 0, 100*ms, 5*s, 60*s)
	o.CloseTimeout = draw.One(b, o.CloseTimeout, s, 2*s, 60*s)
	o.Shutdown = draw.One(b, o.Shutdown, s, 10*s, 300*s)
	o.Concurrency = draw.One(b, o.Concurrency, 1, 1, 2, 3)
	return o
}

// drawPlainOps returns operations of the public kit in which nothing is replaced.
func drawPlainOps(b *draw.Bytes, data []byte, o *Options) []ephemeraltest.Op {
	if o.CloseRetries == 0 {
		return ephemeraltest.DecodeSchedule(data)
	}
	ops := ephemeraltest.DecodeExtendedSchedule(data)
	// Narrowing shows only where many closes could run at once.
	crowd := b.Chance(2)
	for i := range ops {
		op := &ops[i]
		op.Script.Reopen = nil
		if crowd && op.Kind == ephemeraltest.OpOpen {
			op.DependsOn, op.Script.RenewAfter, op.Script.Renew = nil, 0, nil
		} else if crowd {
			op.Kind = ephemeraltest.OpRead
		}
	}
	return ops
}

// decodeReplacing makes a schedule whose leases are replaced.
func decodeReplacing(b *draw.Bytes, data []byte, o Options) Schedule {
	const s = time.Second
	o.Concurrency = defaults.Concurrency
	o.Outage = min(o.Outage, 20*s)
	if o.Observer == slowObserver || o.Observer == stuckObserver {
		o.Observer = ""
	}
	o.Replacing = replacingDefaults
	r := &o.Replacing
	r.Drain = draw.One(b, r.Drain, s, 10*s)
	r.FetchFrom, r.ReleaseAfter = draw.One(b, 0, 0, 0, 0, 30*s, -1), draw.One(b, 0, 0, s, 20*s, -1)

	races, cycles, calm := b.Chance(3), b.Chance(8), b.Chance(2)
	var ops, opens []Op
	for _, plain := range ephemeraltest.DecodeExtendedSchedule(data) {
		op := Op{Op: plain, Race: races && b.Chance(2)}
		reopens := op.Kind == ephemeraltest.OpOpen && slices.ContainsFunc(opens, func(o Op) bool { return o.Addr == op.Addr })
		if reopens || calm && op.Kind != ephemeraltest.OpOpen {
			op.Op = ephemeraltest.Op{Kind: ephemeraltest.OpRead, Addr: op.Addr, After: op.After}
		}
		if op.Kind == ephemeraltest.OpOpen {
			entangle(b, &op, opens, cycles)
			opens = append(opens, op)
		}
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
	if !cycles {
		name := op.Addr.Resource.Resource.Name
		op.DependsOn = slices.DeleteFunc(op.DependsOn, func(r addrs.ConfigResource) bool { return r.Resource.Name >= name })
	}
	if len(op.DependsOn) == 0 {
		op.DependsOn = nil // as it reads back from JSON
	}
}
