package guardian

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"go.uber.org/goleak"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// Package provider tests the guardian as a process, with hosts that die. Here
// it runs on a goroutine.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1")) // The fuzzer's.
}

// history returns the orders of a short run, and where each one ends.
func history(t testing.TB) (stream []byte, ends []int) {
	lease := func(private string) leaseRecord {
		return leaseRecord{Plugin: 1, TypeName: "t", Addr: `module.m["k"].ephemeral.t.n[0]`, DependsOn: []string{"ephemeral.t.d"}, Private: newPrivateData([]byte(private))}
	}
	var pipe bytes.Buffer
	orders := gob.NewEncoder(&pipe)
	for _, o := range []order{
		{Kind: startPlugin, ID: 1, Spec: proc.Spec{Path: "\xff", Env: []string{"A=b"}}},
		{Kind: connectPlugin, ID: 1, Endpoint: wire.Endpoint{Version: 6}, Limits: Limits{Close: time.Second}},
		{Kind: openLease, ID: 2, Lease: lease("first")},
		{Kind: renewLease, ID: 2, Lease: leaseRecord{Private: newPrivateData([]byte("second"))}},
		{Kind: forget, ID: 2},
		{Kind: renewLease, ID: 2, Lease: leaseRecord{Private: newPrivateData([]byte("late"))}},
		{Kind: openLease, ID: 3, Lease: lease("other")},
		{Kind: forget, ID: 1},
		{Kind: openLease, ID: 4, Lease: lease("stray")},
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
	openAfter := []string{"", "", "", "first", "second", "", "", "other", "", ""}
	for cut := range len(stream) + 1 {
		b := newBooks()
		eachOrder(bytes.NewReader(stream[:cut]), b.enter)
		var open string
		for _, lease := range b.leases {
			open += string(lease.Private.bytes())
		}
		if whole, _ := slices.BinarySearch(ends, cut+1); open != openAfter[whole] {
			t.Fatalf("cut after %d orders: %q is open, want %q", whole, open, openAfter[whole])
		}
	}
}

func TestEmptyPrivateDataIsNotAbsent(t *testing.T) {
	for _, want := range [][]byte{nil, {}, {1}} {
		var pipe bytes.Buffer
		if err := gob.NewEncoder(&pipe).Encode(order{Lease: leaseRecord{Private: newPrivateData(want)}}); err != nil {
			t.Fatal(err)
		}
		got := []byte("no order")
		eachOrder(&pipe, func(o order) { got = o.Lease.leftover(nil).Impl.(orphan).request.GetPrivate() })
		if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
			t.Errorf("Close gets %#v, want %#v", got, want)
		}
	}
}

type closeCounter struct {
	orphan
	calls int
}

func (c *closeCounter) Close(context.Context, []byte) hcl.Diagnostics {
	c.calls++
	return nil
}

// FuzzPipe requires that whatever gets on the books is closed exactly once. It
// keeps the books only: the orders' processes and paths are never acted on.
func FuzzPipe(f *testing.F) {
	stream, ends := history(f)
	for _, end := range ends {
		f.Add(stream[:end], "ephemeral.t.d", `module.m["k"].ephemeral.t.n[0]`)
	}
	f.Add(stream[:ends[2]], `module.m["k"].ephemeral.t.n[0]`, "not an address")
	f.Add(stream[:ends[2]], "data.t.n", "")
	f.Fuzz(func(t *testing.T, stream []byte, addr, dependency string) {
		b := newBooks()
		eachOrder(bytes.NewReader(stream), b.enter)
		records := []leaseRecord{{Addr: addr, DependsOn: []string{dependency}}, {Addr: dependency}}
		for _, record := range b.leases {
			if b.plugins[record.Plugin] == nil {
				t.Fatal("a lease has no plugin")
			}
			records = append(records, record)
		}
		counters := make([]closeCounter, len(records))
		var leases []Leftover
		for i, record := range records {
			leases = append(leases, record.leftover(nil))
			leases[i].Impl = &counters[i]
		}
		if diags := CloseLeftovers(t.Context(), leases, Limits{Close: time.Minute, Shutdown: time.Minute}); len(diags) > 0 {
			t.Error(diags)
		}
		for i, c := range counters {
			if c.calls != 1 {
				t.Errorf("%q was closed %d times", records[i].Addr, c.calls)
			}
		}
	})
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
