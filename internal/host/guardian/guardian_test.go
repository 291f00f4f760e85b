package guardian

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/fakeprovider"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// Package provider tests the guardian as a process, with hosts that die. Here
// it runs on a goroutine, and the test binary is also the fake plugin.
func TestMain(m *testing.M) {
	if fakeprovider.Requested() {
		fakeprovider.Serve()
		return
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1")) // The fuzzer's.
}

// history returns the orders of a short run, and where each one ends.
func history(t testing.TB) (stream []byte, ends []int) {
	lease := func(id uint64, private string) order {
		name := leaseName{TypeName: "t", Addr: `module.m["k"].ephemeral.t.n[0]`, Resource: "module.m.ephemeral.t.n", DependsOn: 9}
		return order{Kind: inheritLease, ID: id, Plugin: 1, Name: name, Private: newPrivateData([]byte(private))}
	}
	var pipe bytes.Buffer
	orders := gob.NewEncoder(&pipe)
	for _, o := range []order{
		{Kind: inheritPlugin, ID: 1, Launch: &Launch{Spec: proc.Spec{Path: "\xff", Env: []string{"A=b"}}, Limits: Limits{Close: time.Second}}},
		{Kind: defineList, ID: 9, Resources: []string{"ephemeral.t.d"}},
		lease(2, "first"),
		lease(2, "second"),
		{Kind: forget, ID: 9},
		{Kind: forget, ID: 2},
		{Kind: inheritLease, ID: 3, Plugin: 7, Private: newPrivateData([]byte("stray"))},
	} {
		if err := orders.Encode(o); err != nil {
			t.Fatal(err)
		}
		ends = append(ends, pipe.Len())
	}
	return pipe.Bytes(), ends
}

func TestPipeCutAtAnyByte(t *testing.T) {
	stream, ends := history(t)
	openAfter := []string{"", "", "", "first", "second", "second", "", ""}
	for cut := range len(stream) + 1 {
		b := newBooks()
		receive(bytes.NewReader(stream[:cut]), b.enter)
		var open string
		for _, lease := range b.leases {
			open += string(lease.private)
		}
		if whole, _ := slices.BinarySearch(ends, cut+1); open != openAfter[whole] {
			t.Fatalf("cut after %d orders: %q is open, want %q", whole, open, openAfter[whole])
		}
	}
}

func TestEmptyPrivateDataIsNotAbsent(t *testing.T) {
	for _, want := range [][]byte{nil, {}, {1}} {
		var pipe bytes.Buffer
		if err := gob.NewEncoder(&pipe).Encode(order{Private: newPrivateData(want)}); err != nil {
			t.Fatal(err)
		}
		request := &wire.LeaseRequest{Private: []byte("no order")}
		receive(&pipe, func(o order) { must(0, wire.Unmarshal((&entry{private: o.Private.bytes()}).leaseRequest(), request)) })
		if got := request.GetPrivate(); !bytes.Equal(got, want) || (got == nil) != (want == nil) {
			t.Errorf("Close gets %#v, want %#v", got, want)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// FuzzPipe requires that whatever gets on the books is closed exactly once. It
// keeps the books only: the orders' processes and paths are never acted on.
func FuzzPipe(f *testing.F) {
	stream, ends := history(f)
	for _, end := range ends {
		f.Add(stream[:end], "ephemeral.t.d", "module.m.ephemeral.t.n")
	}
	f.Add(stream[:ends[2]], "module.m.ephemeral.t.n", "not an address")
	f.Add(stream[:ends[2]], "data.t.n", "")
	f.Fuzz(func(t *testing.T, stream []byte, resource, dependency string) {
		b := newBooks()
		receive(bytes.NewReader(stream), b.enter)
		entries := append(slices.Collect(maps.Values(b.leases)),
			&entry{plugin: new(served), leaseName: leaseName{Addr: resource, Resource: resource}, dependsOn: []string{dependency}},
			&entry{plugin: new(served), leaseName: leaseName{Addr: dependency, Resource: dependency}})
		calls := make(map[*entry]*atomic.Int32)
		tasks := closeTasks(entries, func(e *entry) closer.Closer {
			n := new(atomic.Int32)
			calls[e] = n
			return closer.Func(func(context.Context) error {
				n.Add(1)
				return nil
			})
		})
		if err := closer.Run(t.Context(), closer.Config{}, tasks); err != nil {
			t.Error(err)
		}
		for _, e := range entries {
			if n := calls[e].Load(); n != 1 {
				t.Errorf("%q was closed %d times", e.Addr, n)
			}
		}
	})
}

func TestGuardianIsWokenOncePerInterval(t *testing.T) {
	for name, wait := range map[string]func(context.Context, *Plugin){
		"calls":      func(ctx context.Context, p *Plugin) { p.Call("method", nil).Wait(ctx) },
		"handshakes": func(ctx context.Context, p *Plugin) { _, _ = p.Ready(ctx) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var wakes atomic.Int32
			silent := &contact{handle: handle{wake: func() { wakes.Add(1) }}, orders: &outbox[order]{closed: true}}
			l := &link{guardian: silent, calls: make(map[uint64]*Call)}
			ctx, cancel := context.WithTimeout(t.Context(), 7*wakeInterval/2)
			defer cancel()
			for range 100 {
				go wait(ctx, &Plugin{link: l})
			}
			<-ctx.Done()
			l.mu.Lock()
			l.ended = true // No successor is wanted.
			l.mu.Unlock()
			l.outlive(errLost) // This ends the calls.
			time.Sleep(10 * wakeInterval)
			if got := wakes.Load(); got != 3 {
				t.Errorf("100 %s woke the guardian %d times in three intervals", name, got)
			}
		})
	}
}

func TestPrivateDir(t *testing.T) {
	release := Hold()
	dir, err := MkdirPrivate(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	release()
	release()
	if info, err := os.Stat(dir.Path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is %v, %v", info, err)
	}
	if err := errors.Join(dir.Remove(), dir.Remove()); err != nil {
		t.Error(err)
	}
	if _, err := MkdirPrivate(dir.Path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("under the removed folder: %v", err)
	}
	if _, _, err := StartCommand(exec.Command(filepath.Join(dir.Path, "missing.exe")), 0); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing command: %v", err)
	}
	if shared.link != nil {
		t.Error("the guardian is still running")
	}
}
