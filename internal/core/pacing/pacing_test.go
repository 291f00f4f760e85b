package pacing

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

const s = time.Second

func TestRetryWaitAfterManyFailures(t *testing.T) {
	p := Policy{}.WithDefaults()
	for _, failures := range []int{6, 34, 63, 64, 65, 1 << 20} {
		if wait := p.RetryWait(failures, alarm.Never, 1); wait < 15*s || wait > 30*s {
			t.Errorf("after %d failures: %v", failures, wait)
		}
	}
}

func TestCallTime(t *testing.T) {
	p := Policy{}.WithDefaults()
	for _, tc := range []struct{ left, needed, want time.Duration }{
		{8 * s, 0, 4 * s},
		{8 * s, 4 * s, 5 * s},
		{s, 0, s},
		{time.Hour, 0, time.Minute},
		{8 * s, alarm.Never, time.Minute},
		{alarm.Never, 0, time.Minute},
		{-s, 0, time.Minute},
	} {
		if got := p.CallTime(tc.left, tc.needed); got != tc.want {
			t.Errorf("with %v left and %v needed: %v, want %v", tc.left, tc.needed, got, tc.want)
		}
	}
}

func TestSleepStopsShortOfTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*s)
		defer cancel()
		start, failures := time.Now(), 1
		for Brisk.Sleep(ctx, failures) {
			failures++
		}
		if took := time.Since(start); failures != 5 || took != 3750*time.Millisecond {
			t.Errorf("%d failures in %v", failures, took)
		}
	})
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(s, cancel)
		if start := time.Now(); Brisk.Sleep(ctx, 10) || time.Since(start) != s {
			t.Errorf("it slept for %v", time.Since(start))
		}
	})
}
