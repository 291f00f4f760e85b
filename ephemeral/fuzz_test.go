package ephemeral_test

import (
	"testing"

	"github.com/tflease/tflease/internal/testing/sim"
)

// FuzzSchedule lets the fuzzer's coverage steer the simulator. Its two inputs
// choose the options and twists, and the operations.
func FuzzSchedule(f *testing.F) {
	f.Add([]byte{}, []byte{})
	for seed := range uint64(64) {
		twists, ops := sim.SeedBytes(seed)
		f.Add(twists, ops)
	}
	f.Fuzz(func(t *testing.T, twists, ops []byte) {
		s := sim.Decode(twists, ops)
		if b := sim.Run(t, s); b != nil {
			t.Fatal(sim.Explain(t, s, b))
		}
	})
}
