package ephemeraltest

import (
	"strconv"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/draw"
)

// An Op is one thing for a runtime to do. It is plain data and survives
// encoding/json.
type Op struct {
	// After is how long to wait first, for [Advance].
	After time.Duration `json:"after,omitempty"`

	Kind OpKind                    `json:"kind"`
	Addr addrs.AbsResourceInstance `json:"addr,omitzero"`

	// Script and DependsOn describe the lease of an OpOpen.
	Script    Script                 `json:"script,omitzero"`
	DependsOn []addrs.ConfigResource `json:"depends_on,omitempty"`
}

// An OpKind says what an [Op] does. A runtime skips those that it has no use for.
type OpKind string

// The kinds of [Op].
const (
	OpOpen           OpKind = "open"            // open a lease and register it at Addr
	OpRead           OpKind = "read"            // read the value at Addr
	OpCancel         OpKind = "cancel"          // cancel the context that Addr was registered with
	OpCloseInstances OpKind = "close_instances" // close the resource that Addr belongs to
)

const maxOps = 32

// DecodeSchedule turns any bytes into at most 32 operations on a handful of
// addresses. Equal bytes give equal schedules.
//
// A schedule is unruly on purpose: it opens an address that is open already,
// reads and closes what was never opened, and has cyclic and unknown
// dependencies. Its scripts use every fault, with durations on and a
// nanosecond around the tracker's default limits. Every script stops asking
// for renewal after a few calls. Closing the tracker is left to the caller.
func DecodeSchedule(data []byte) []Op {
	b := draw.Bytes(data)
	var ops []Op
	for len(b) > 0 && len(ops) < maxOps {
		op := Op{
			Kind: draw.One(&b, OpOpen, OpOpen, OpOpen, OpOpen, OpOpen, OpRead, OpRead, OpCancel, OpCloseInstances),
			Addr: drawAddr(&b),
		}
		if len(ops) > 0 && op.Kind != OpOpen && !b.Chance(4) {
			op.Addr = ops[b.Int(len(ops))].Addr
		}
		if op.Kind != OpOpen || b.Chance(3) {
			op.After = drawDuration(&b)
		}
		if op.Kind == OpOpen {
			op.Script = drawScript(&b)
			for range draw.One(&b, 0, 0, 1, 1, 2) {
				op.DependsOn = append(op.DependsOn, drawAddr(&b).ConfigResource())
			}
		}
		ops = append(ops, op)
	}
	return ops
}

// DecodeExtendedSchedule is like [DecodeSchedule], and its scripts also have
// closes that fail only at first, back ends that throttle or queue, maximum
// TTLs and successors. Every script comes to a last successor after a few calls.
func DecodeExtendedSchedule(data []byte) []Op {
	b, ops := draw.Bytes(data[:len(data)/3]), DecodeSchedule(data[len(data)/3:])
	backends := []Backend{drawBackend(&b, "x"), drawBackend(&b, "y")}
	for i := range ops {
		if ops[i].Kind != OpOpen {
			continue
		}
		s := &ops[i].Script
		s.Backend = draw.One(&b, Backend{}, backends[0], backends[0], backends[1])
		for range draw.One(&b, 0, 0, 0, 1, 1, 3) {
			s.FirstCloses = append(s.FirstCloses, Step{Outcome: Fail, Message: "Failure of an early close"})
		}
		if b.Chance(4) {
			s.FirstCloses = append(s.FirstCloses, drawStep(&b, "an early close"))
		}
		if b.Chance(3) {
			s.MaxTTL = s.TTL + drawDuration(&b)
		}
		if b.Int(4) > 0 {
			s.Reopen = drawReopens(&b)
		}
	}
	return ops
}

func drawBackend(b *draw.Bytes, name string) Backend {
	const ms = time.Millisecond
	return Backend{Name: name, Capacity: b.Int(3), Latency: draw.One(b, 100*ms, 100*ms, 700*ms, 4000*ms), Queues: b.Chance(2)}
}

func drawReopens(b *draw.Bytes) (steps []Step) {
	for i := range b.Int(4) {
		step := drawStep(b, "reopening "+strconv.Itoa(i))
		for range draw.One(b, 1, 1, 1, 3) {
			steps = append(steps, step)
		}
	}
	return append(steps, Step{Final: true})
}

func drawAddr(b *draw.Bytes) addrs.AbsResourceInstance {
	res := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "test", Name: draw.One(b, "a", "b", "c", "d", "e")}
	key := addrs.IntKey(b.Int(3))
	if res.Name == "e" {
		return res.Instance(addrs.NoKey).Absolute(addrs.RootModuleInstance.Child("m", key))
	}
	return res.Instance(key).Absolute(addrs.RootModuleInstance)
}

func drawDuration(b *draw.Bytes) time.Duration {
	const ms, s = time.Millisecond, time.Second
	d := draw.One(b, s, s, s, 50*ms, 100*ms, 500*ms, 2*s, 2*s, 3*s, 5*s, 10*s, 10*s, 19*s, 30*s, 60*s, 300*s)
	return d + draw.One[time.Duration](b, 0, 0, 0, 0, 0, 0, -1, 1)
}

func drawScript(b *draw.Bytes) Script {
	s := Script{RenewAfter: drawRenewAfter(b)}
	if b.Chance(3) {
		s.TTL = max(s.RenewAfter, 0)*time.Duration(b.Int(3)) + drawDuration(b)
		s.HideTTL = b.Chance(4)
	}
	if s.RenewAfter != 0 {
		for i := range 1 + b.Int(4) {
			step := drawStep(b, "renewal "+strconv.Itoa(i))
			step.Rotate = b.Chance(2)
			if b.Chance(6) {
				step.RenewAfter = drawRenewAfter(b)
			}
			// Repeats give the tracker diagnostics to fold.
			for range draw.One(b, 1, 1, 1, 2, 3) {
				s.Renew = append(s.Renew, step)
			}
		}
		s.Renew = append(s.Renew, Step{Final: true, Rotate: b.Chance(2)})
	}
	s.Close = drawStep(b, "close")
	return s
}

func drawRenewAfter(b *draw.Bytes) time.Duration {
	switch b.Int(8) {
	case 0:
		return 0
	case 1:
		return -drawDuration(b)
	}
	return drawDuration(b)
}

func drawStep(b *draw.Bytes, name string) Step {
	var step Step
	if b.Chance(3) {
		step.Outcome = draw.One(b, Fail, Fail, Fail, Hang, Hang, Panic, Goexit)
	}
	if step.Outcome == Fail || step.Outcome == Panic {
		step.Message = "Failure of " + name
	}
	if step.Outcome != Hang && b.Chance(2) {
		step.Delay = drawDuration(b)
	}
	if step.Outcome == Hang || step.Delay > 0 {
		step.IgnoreContext = b.Chance(2)
	}
	if b.Chance(4) {
		step.Warning = "Warning of " + name
	}
	return step
}
