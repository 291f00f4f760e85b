package ephemeral_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// A fickle server gives leases that behave in any way at all, at whole seconds so
// that much happens at once. It judges the tracker by what it is left with.
type fickle struct {
	w *world

	mu     sync.Mutex
	random *rand.Rand
	calm   bool            // from now on, every call succeeds
	live   map[string]bool // by ID
	issued []*issued
}

// An issued is the Impl of one registration. Several may have the same ID.
type issued struct {
	*fickle
	id   string
	done int
}

func (f *fickle) draw(n int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.calm {
		return 0
	}
	return f.random.IntN(n)
}

func (f *fickle) seconds(n int) time.Duration { return time.Duration(f.draw(n)) * second }

func (f *fickle) call() hcl.Diagnostics {
	time.Sleep(f.seconds(3))
	if f.draw(3) == 2 {
		return failure("no")
	}
	return nil
}

func (i *issued) Renew(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	return &renewal.Request{RenewAt: time.Now().Add(5 * second)}, i.call()
}

func (i *issued) Close(context.Context, []byte) hcl.Diagnostics {
	diags := i.call()
	i.mu.Lock()
	defer i.mu.Unlock()
	if diags == nil {
		delete(i.live, i.id)
	}
	return diags
}

// open gives the lease with the given ID again, or a new one.
func (f *fickle) open(id string) (registration, string) {
	reg := registration{Value: cty.NumberIntVal(int64(f.draw(2)))}
	switch f.draw(4) {
	case 1:
		reg.ReplaceAt = time.Now().Add(f.seconds(9))
	case 2:
		reg.RenewAt = time.Now().Add(f.seconds(9))
	case 3:
		alive, end := context.WithCancel(context.Background())
		time.AfterFunc(f.seconds(9), end)
		reg.Alive = alive
	}
	again := f.draw(2) == 1
	f.mu.Lock()
	defer f.mu.Unlock()
	if !again || id == "" {
		id = fmt.Sprint("lease", len(f.issued))
	}
	i := &issued{fickle: f, id: id}
	f.live[id], f.issued = true, append(f.issued, i)
	reg.Impl, reg.ID = i, id
	reg.Done = func(bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		i.done++
	}
	return reg, id
}

func (f *fickle) act(ctx context.Context) {
	names := []string{"a", "b", "c", "d"}
	w, name := f.w, names[f.draw(len(names))]
	switch f.draw(6) {
	case 0, 1:
		reg, id := f.open("")
		for range f.draw(3) {
			reg.DependsOn = append(reg.DependsOn, block(names[f.draw(len(names))]))
		}
		reg.Reopen = func(context.Context) (next registration, diags hcl.Diagnostics) {
			diags = f.call()
			next, id = f.open(id)
			return next, diags
		}
		_ = w.RegisterInstance(w.t.Context(), addr(fmt.Sprintf("%s[%d]", name, f.draw(2))), reg)
	case 2:
		_ = w.closeInstances(name)
	case 3:
		_ = w.Replace(ctx)
	case 4:
		if wave, err := w.NextWave(ctx); err == nil {
			_ = wave.Release(ctx)
		}
	case 5:
		w.Leases()
		w.InstanceValue(addr(name + "[0]"))
	}
}

// The simulator checks far more, but knows nothing of ID, ReplaceAt, Alive, Done and Replace.
func TestC1RacesLeaveNothingOpen(t *testing.T) {
	for seed := range uint64(100) {
		inWorld(t, func(w *world) {
			f := &fickle{w: w, random: rand.New(rand.NewPCG(seed, 0)), live: map[string]bool{}}
			var actors sync.WaitGroup
			for range 40 {
				actors.Go(func() {
					time.Sleep(f.seconds(30))
					f.act(w.t.Context())
				})
			}
			time.Sleep(20*second + f.seconds(20))
			f.mu.Lock()
			f.calm = true
			f.mu.Unlock()
			_ = w.close()
			actors.Wait()
			w.at(time.Hour)
			for _, i := range f.issued {
				if i.done != 1 {
					t.Errorf("seed %d: Done was called %d times for %s", seed, i.done, i.id)
				}
			}
			if len(f.live)+len(w.Leases()) > 0 {
				t.Errorf("seed %d: the server has %v, and the tracker %v", seed, f.live, w.Leases())
			}
		}, ephemeral.WithDrainTimeout(7*second), ephemeral.WithShutdownTimeout(8*second), ephemeral.WithObserver(func(context.Context, ephemeral.Event) {}))
	}
}
