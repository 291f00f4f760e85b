// Package sim runs the real tracker on virtual time through generated
// schedules, and judges what happened by a reference model.
//
// The model (the files named model*.go) is written from the contract and calls
// none of the engine's code. Breaches are named by the contract's rules, R1 to
// D3, which docs/embedding.md lists.
package sim

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/internal/leaf/draw"
)

// A Schedule is one run of a tracker. A Close follows its last operation.
type Schedule struct {
	Options Options `json:"options"`
	Ops     []Op    `json:"ops"`
}

// Options configure the tracker and its surroundings.
type Options struct {
	RenewTimeout time.Duration `json:"renew_timeout"`
	MinInterval  time.Duration `json:"min_interval"`
	Retries      int           `json:"retries"`
	Backoff      time.Duration `json:"backoff"`
	MaxBackoff   time.Duration `json:"max_backoff"`
	Grace        time.Duration `json:"grace"`
	CloseTimeout time.Duration `json:"close_timeout"`
	Shutdown     time.Duration `json:"shutdown"`
	Concurrency  int           `json:"concurrency"`

	Jitter     uint64   `json:"jitter,omitempty"` // seeds the jitter source
	Mock       bool     `json:"mock,omitempty"`   // run on a clock.Mock
	Observer   Observer `json:"observer,omitempty"`
	InObserver Callback `json:"in_observer,omitzero"` // made on the third event
}

// defaults are the documented ones. An option that equals its default is not
// passed to the tracker, so that the tracker's own defaults are put to the test.
var defaults = Options{
	RenewTimeout: time.Minute,
	MinInterval:  100 * time.Millisecond,
	Backoff:      time.Second,
	MaxBackoff:   30 * time.Second,
	Grace:        time.Second,
	CloseTimeout: 10 * time.Second,
	Shutdown:     30 * time.Second,
	Concurrency:  256,
}

// An Observer says how the tracker's observer behaves. The empty one is none.
type Observer string

const (
	healthyObserver   Observer = "healthy"
	slowObserver      Observer = "slow"
	stuckObserver     Observer = "stuck"
	panickingObserver Observer = "panicking"
)

// An Op is an operation of the public kit, or of two further kinds, with the
// twists that only the simulator plays.
type Op struct {
	ephemeraltest.Op

	// Race starts the operation without waiting for the previous one, or for
	// the timers of the same moment, to settle.
	Race  bool          `json:"race,omitempty"`
	Jump  time.Duration `json:"jump,omitempty"` // of an opJump
	Twist Twist         `json:"twist,omitempty"`

	InRenew Callback `json:"in_renew,omitzero"` // made by the lease's first Renew
	InClose Callback `json:"in_close,omitzero"` // made by its Close
}

const (
	opClose ephemeraltest.OpKind = "close" // close the tracker
	opJump  ephemeraltest.OpKind = "jump"  // move the wall clock, and no timer
)

// A Twist makes an operation unusual.
type Twist string

const (
	cancelledContext    Twist = "cancelled"            // its context has ended already
	placeholder         Twist = "placeholder"          // no Impl
	renewingPlaceholder Twist = "renewing_placeholder" // no Impl, but RenewAt
	managedAddress      Twist = "managed"              // not an ephemeral resource
)

// A Callback is a call that user code makes to the tracker, with the context
// that it was given. The zero Callback is none.
type Callback struct {
	Kind ephemeraltest.OpKind      `json:"kind"`
	Addr addrs.AbsResourceInstance `json:"addr,omitzero"`
}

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
	// Each of these blurs what the model can demand, so most schedules go without.
	races, jumps, callbacks := b.Chance(2), b.Chance(4), b.Chance(4)

	plain := ephemeraltest.DecodeSchedule(ops)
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

// String returns the schedule as JSON, an operation to a line, for [Parse].
func (s Schedule) String() string {
	ops := make([]string, len(s.Ops))
	for i, op := range s.Ops {
		ops[i] = "  " + marshal(op)
	}
	return fmt.Sprintf("{\"options\": %s,\n \"ops\": [\n%s\n]}\n", marshal(s.Options), strings.Join(ops, ",\n"))
}

func marshal[T Op | Options](v T) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // both are plain data
	}
	return string(text)
}

// Parse reads a schedule from JSON. Options that it omits have their defaults,
// and a "comment" is skipped.
func Parse(text string) (Schedule, error) {
	file := struct {
		Schedule
		Comment string `json:"comment"`
	}{Schedule: Schedule{Options: defaults}}
	dec := json.NewDecoder(strings.NewReader(text))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&file); err != nil {
		return Schedule{}, fmt.Errorf("reading a schedule: %w", err)
	}
	return file.Schedule, nil
}
