package ephemeraltest

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/confine"
)

// This file does outside a bubble what synctest.Wait does inside. The runtime
// stops the world to list all goroutines, so the list is true of one instant: if
// all are blocked in it, only a timer or I/O can wake one.

const (
	// ioPatience is how long a call that may be waiting for I/O holds time still.
	ioPatience = 2 * time.Second
	// busyLimit ends the wait for a goroutine that never blocks.
	busyLimit = time.Minute
)

// blockedStates begin the states, as a stack dump names them, that a goroutine
// does not leave by itself.
var blockedStates = []string{
	"chan ", "select", "sync.", "sleep", "IO wait", "syscall", "coroutine", "synctest", "finalizer wait", "cleanup wait",
}

// The frames by which a stack shows what its goroutine is waiting for.
var (
	callFrame     = funcName(confine.Call) + "(" // the tracker has called user code
	shutdownFrame = funcName(runShutdown) + "("
	scriptFrame   = funcName((*Instance).sleep) + "("
	trackerFrame  = reflect.TypeFor[ephemeral.Resources]().PkgPath() + "."
)

const (
	mockSleepFrame = "clock.(*Mock).Sleep("
	mockPauseFrame = "clock.gosched("
	fileLockFrame  = "internal/poll.(*fdMutex)"
)

func funcName(f any) string { return runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name() }

// settling is held throughout settleProcess, so that the callers in parallel
// tests do not wait for each other to block.
var settling struct {
	sync.Mutex
	dump     []byte
	since    map[string]time.Time // by goroutine: when its call was first seen blocked
	sleepers int                  // how many goroutines slept on a clock, outside any call, in the last dump
}

// settleProcess returns when the other goroutines have done all that they can
// do until a mock clock moves.
func settleProcess() {
	settling.Lock()
	defer settling.Unlock()
	start := time.Now()
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		runtime.Gosched()
		others := otherGoroutines()
		busy := slices.IndexFunc(others, goroutine.busy)
		if busy < 0 && !awaitsIO(others) {
			return
		}
		if busy >= 0 && time.Since(start) > busyLimit {
			panic(fmt.Sprintf("ephemeraltest: time cannot move, because the process has been busy for %v, lately in\n%s", busyLimit, others[busy].stack))
		}
		time.Sleep(pause)
	}
}

// awaitsIO reports whether a blocked call may yet go on with no help from the clock.
//
// A goroutine that sleeps on the clock outside any call may be serving one, from the
// far end of a pipe. A scripted call is taken to be. Any other may as well be the job.
func awaitsIO(all []goroutine) bool {
	var calls []string
	sleepers, scripts := 0, 0
	for _, g := range all {
		inCall := g.in(callFrame) || g.in(shutdownFrame) && !g.in(trackerFrame)
		switch onClock := g.in(scriptFrame) || g.in(mockSleepFrame); {
		case inCall && !onClock:
			calls = append(calls, g.id)
		case onClock && !inCall:
			sleepers++
			if g.in(scriptFrame) {
				scripts++
			}
		}
	}
	if sleepers < settling.sleepers { // One has woken, and its answer may be on the way.
		settling.since = nil
	}
	since, patient := map[string]time.Time{}, false
	for _, id := range calls {
		since[id] = earlier(settling.since[id], time.Now())
		patient = patient || time.Since(since[id]) < ioPatience
	}
	settling.since, settling.sleepers = since, sleepers
	return patient && len(calls) > scripts
}

// A goroutine is one entry of a stack dump.
type goroutine struct{ id, state, stack string }

func (g goroutine) in(frame string) bool { return strings.Contains(g.stack, frame) }

func (g goroutine) busy() bool {
	if strings.HasPrefix(g.state, "semacquire") {
		return !g.in(fileLockFrame) // Any other is the runtime's own, and brief.
	}
	blocked := slices.ContainsFunc(blockedStates, func(s string) bool { return strings.HasPrefix(g.state, s) })
	return !blocked || g.in(mockPauseFrame)
}

// otherGoroutines leaves out the caller, and the bubbles of parallel tests.
func otherGoroutines() (others []goroutine) {
	n := runtime.Stack(settling.dump, true)
	for n == len(settling.dump) {
		settling.dump = make([]byte, max(2*n, 1<<16))
		n = runtime.Stack(settling.dump, true)
	}
	for _, stack := range strings.Split(string(settling.dump[:n]), "\n\n")[1:] {
		header, _, _ := strings.Cut(stack, "\n") // goroutine 7 [chan receive, 2 minutes]:
		id, state, _ := strings.Cut(header, " [")
		if !strings.Contains(state, "synctest bubble") {
			others = append(others, goroutine{id, state, stack})
		}
	}
	return others
}
