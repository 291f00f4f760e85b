// Package sim runs the real tracker on virtual time through generated
// schedules, and judges what happened by a reference model.
//
// The model (the files named model*.go) is written from the contract and calls
// none of the engine's code. Breaches are named by the contract's rules, such
// as C1, which docs/contract.md lists.
package sim

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeraltest"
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
	Retries      int           `json:"retries"` // or noCap
	Outage       time.Duration `json:"outage"`
	Backoff      time.Duration `json:"backoff"`
	MaxBackoff   time.Duration `json:"max_backoff"`
	Grace        time.Duration `json:"grace"` // or defaultGrace
	CloseTimeout time.Duration `json:"close_timeout"`
	Shutdown     time.Duration `json:"shutdown"`
	Concurrency  int           `json:"concurrency"`
	CloseRetries int           `json:"close_retries"` // or noCap

	// Replacing is for schedules with Reopen steps, which have no twists,
	// callbacks or jumps, and open no address twice.
	Replacing Replacing `json:"replacing,omitzero"`

	Jitter     uint64   `json:"jitter,omitempty"` // the nanoseconds on the clock from which the tracker seeds its jitter
	Mock       bool     `json:"mock,omitempty"`   // run on a clock.Mock
	Frozen     bool     `json:"frozen,omitempty"` // that Mock stands still during the last Close
	Observer   Observer `json:"observer,omitempty"`
	InObserver Callback `json:"in_observer,omitzero"` // made on the third event
}

// These stand for options that are not given.
const (
	noCap                      = -1
	defaultGrace time.Duration = -1
)

// grace returns how long a close waits for a Renew in flight (C2).
func (o Options) grace() time.Duration {
	if o.Grace == defaultGrace {
		return o.CloseTimeout / 2
	}
	return o.Grace
}

// Replacing configures replacement, and the runtime's part in it.
type Replacing struct {
	On           bool          `json:"on"`
	Drain        time.Duration `json:"drain"`
	FetchFrom    time.Duration `json:"fetch_from,omitempty"`    // when the runtime starts to call NextWave; negative is never
	ReleaseAfter time.Duration `json:"release_after,omitempty"` // how long it holds each wave; negative is for ever
}

// replacingDefaults are the documented ones, with a runtime that acts at once.
var replacingDefaults = Replacing{On: true, Drain: 5 * time.Minute}

// replaceAfterRetries is how many retries of a renewal fail before P2 gives up on it.
const replaceAfterRetries = 3

// defaults are the documented ones. An option that equals its default is not
// passed to the tracker, so that the tracker's own defaults are put to the test.
var defaults = Options{
	RenewTimeout: time.Minute,
	MinInterval:  100 * time.Millisecond,
	Backoff:      time.Second,
	MaxBackoff:   30 * time.Second,
	Retries:      noCap,
	Outage:       5 * time.Minute,
	Grace:        defaultGrace,
	CloseRetries: noCap,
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
	// the timers of the same moment, to settle: to have finished or be waiting
	// for a later time.
	Race  bool          `json:"race,omitempty"`
	Jump  time.Duration `json:"jump,omitempty"` // of an opJump
	Twist Twist         `json:"twist,omitempty"`
	// Creeps makes each renewal move a known expiry by only a millisecond.
	Creeps bool `json:"creeps,omitempty"`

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
