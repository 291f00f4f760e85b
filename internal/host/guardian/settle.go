package guardian

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"google.golang.org/grpc/connectivity"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/renewal"
)

const (
	// reapTimeout bounds the wait for a killed plugin and its descendants.
	reapTimeout = 2 * time.Second

	// execDelay is ample for the system to finish loading a program.
	execDelay = 20 * time.Millisecond
)

// settle ends everything on the books, users before what they use.
func (b *books) settle() (problems []string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b.takeOver(ctx)
	b.endCommands()
	// Secrets leave the disk before the closes, which may be slow. The second
	// pass is for the folders that hold sockets.
	b.removeDirs(func(d dirRecord) bool { return !d.Sockets })
	problems = b.closeLeases(ctx)
	problems = append(problems, b.stopPlugins(ctx)...)
	return append(problems, b.removeDirs(func(dirRecord) bool { return true })...)
}

// takeOver takes the host's place with each plugin that has had its handshake.
func (b *books) takeOver(ctx context.Context) {
	for _, p := range b.plugins {
		if p.client != nil && p.client.Conn.GetState() == connectivity.TransientFailure {
			p.disconnect() // It would fail each call untried, until its back-off is over.
		}
		if p.connect(); p.client != nil {
			go p.client.Prints(ctx, func([]byte) {})
			context.AfterFunc(ctx, func() { closeAll(p.client.Conn) })
		}
	}
}

func (b *books) endCommands() {
	var ending sync.WaitGroup
	for _, command := range b.commands {
		ending.Go(command.end)
	}
	ending.Wait()
}

func (c commandRecord) end() {
	process := c.Process
	if process.PID == 0 {
		// Its exec closed the last copy of our pipe, and sets up its environment next.
		time.Sleep(execDelay)
		process = proc.FindMarked(c.Marker)
	}
	terminate(process)
	// It is not our child, so we cannot wait for it.
	for deadline := time.Now().Add(c.Grace); process.Running() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (b *books) closeLeases(ctx context.Context) (problems []string) {
	var leases []Leftover
	var limits Limits
	for _, id := range slices.Sorted(maps.Keys(b.leases)) {
		record := b.leases[id]
		own := b.plugins[record.Plugin].limits
		limits.Close, limits.Shutdown = max(limits.Close, own.Close), max(limits.Shutdown, own.Shutdown)
		leases = append(leases, record.leftover(b.plugins[record.Plugin].client))
	}
	for _, d := range CloseLeftovers(ctx, leases, limits) {
		if d.Severity == hcl.DiagError {
			// Quoted, because the provider's text may be bound for a terminal.
			problems = append(problems, fmt.Sprintf("a lease may still be open: %q", d.Summary+": "+d.Detail))
		}
	}
	return problems
}

func (r leaseRecord) leftover(client *wire.Client) Leftover {
	l := Leftover{Impl: orphan{client, &wire.LeaseRequest{TypeName: r.TypeName, Private: r.Private.bytes()}}}
	// An address that does not parse costs the lease its name or its place in
	// the order, and not its Close.
	_ = l.Addr.UnmarshalText([]byte(r.Addr))
	for _, text := range r.DependsOn {
		var dependency addrs.ConfigResource
		if dependency.UnmarshalText([]byte(text)) == nil {
			l.DependsOn = append(l.DependsOn, dependency)
		}
	}
	return l
}

// An orphan is a lease whose host has died.
type orphan struct {
	client  *wire.Client
	request *wire.LeaseRequest
}

func (orphan) Renew(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	return nil, nil // Never called: an orphan is registered with no time to renew.
}

func (o orphan) Close(ctx context.Context, _ []byte) hcl.Diagnostics {
	if o.client == nil {
		return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "No connection to the provider"}}
	}
	var response wire.DiagnosticsResponse
	if err := o.client.Call(ctx, wire.Close, o.request, &response); err != nil {
		return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Provider call failed", Detail: err.Error()}}
	}
	return wire.Diagnostics(response.GetDiagnostics(), nil)
}

func (b *books) stopPlugins(ctx context.Context) (problems []string) {
	var mu sync.Mutex
	var stopping sync.WaitGroup
	for _, p := range b.plugins {
		if p.process == nil {
			continue
		}
		stopping.Go(func() {
			left := p.stop(ctx)
			mu.Lock()
			defer mu.Unlock()
			if len(left) > 0 {
				problems = append(problems, fmt.Sprintf("could not end the provider processes %v", left))
			}
		})
	}
	stopping.Wait()
	return problems
}

// stop returns the processes that it could not end.
func (p *pluginRecord) stop(ctx context.Context) []int {
	defer removeSocket(p.endpoint)
	if p.client != nil {
		p.process.Survey()
		go p.client.Shutdown(ctx)
		select {
		case <-p.process.Done():
		case <-time.After(p.limits.Exit):
		}
	}
	p.process.Kill()
	select {
	case <-p.process.Done():
		return p.process.Exit().Survivors
	case <-time.After(reapTimeout):
		return []int{p.process.ID().PID}
	}
}

func (b *books) removeDirs(due func(dirRecord) bool) (problems []string) {
	for id, dir := range b.dirs {
		if !due(dir) {
			continue
		}
		if err := os.RemoveAll(dir.Path); err != nil {
			problems = append(problems, fmt.Sprintf("could not remove a private folder: %q", err))
		} else {
			delete(b.dirs, id)
		}
	}
	return problems
}
