package sim

import (
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/ephemeraltest"
)

func TestLaptopClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := laptopClock{clock.New(), time.Now(), new(atomic.Int64)}
		before := c.Now()
		time.Sleep(time.Second)
		c.jumped.Add(int64(time.Hour))
		if got := c.Since(before); got != time.Second {
			t.Errorf("the monotonic reading moved by %v, want 1s", got)
		}
		if got := wall(c.Now()); got != time.Hour+time.Second {
			t.Errorf("the wall time moved by %v, want 1h0m1s", got)
		}
	})
}

func TestPrintedScheduleReadsBack(t *testing.T) {
	for seed := range uint64(100) {
		got, err := Parse(FromSeed(seed).String())
		if err != nil || !reflect.DeepEqual(got, FromSeed(seed)) {
			t.Fatalf("seed %d reads back (%v) as\n%v", seed, err, got)
		}
	}
	if _, err := Parse(`{"opts": []}`); err == nil || !strings.Contains(err.Error(), `"opts"`) {
		t.Errorf("a misspelt field gives %v", err)
	}
}

func TestShrink(t *testing.T) {
	hangs := func(op Op) bool { return op.Script.Close.Outcome == ephemeraltest.Hang }
	fails := func(s Schedule) bool { return slices.ContainsFunc(s.Ops, hangs) }
	shrunk := 0
	for seed := range uint64(20) {
		if s := FromSeed(seed); fails(s) {
			shrunk++
			got := shrink(s, fails)
			want := Schedule{defaults, []Op{{Op: ephemeraltest.Op{Kind: ephemeraltest.OpOpen, Addr: got.Ops[0].Addr}}}}
			want.Ops[0].Script.Close.Outcome = ephemeraltest.Hang
			if got.String() != want.String() {
				t.Errorf("seed %d shrinks to\n%v\nwant\n%v", seed, got, want)
			}
		}
	}
	if shrunk == 0 {
		t.Error("no seed had anything to shrink")
	}
}

func TestMostSeedsRunOnDefaultOptions(t *testing.T) {
	const seeds = 2000
	plain := 0
	for seed := range uint64(seeds) {
		if len(trackerOptions(FromSeed(seed).Options, nil)) == 0 {
			plain++
		}
	}
	t.Logf("%d of %d seeds give the tracker no option but its clock", plain, seeds)
	if plain < seeds/2 {
		t.Error("that is less than half")
	}
}
