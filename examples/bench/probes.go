package main

import (
	"context"
	"log"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// A probe takes one sample of a new tracker. ctx can be cancelled, as a run's can.
type probe func(ctx context.Context, t tracker) figures

// lease is an Impl that does only what a probe asks of it.
type lease struct {
	renew     func(renewal.Request) *renewal.Request
	closeTime time.Duration
	closes    atomic.Int64
}

func (l *lease) Renew(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	return l.renew(req), nil
}

func (l *lease) Close(context.Context, []byte) hcl.Diagnostics {
	l.closes.Add(1)
	time.Sleep(l.closeTime)
	return nil
}

// addresses returns n instances one module deep, of one resource or of one each.
func addresses(name string, n int, oneEach bool) []addrs.AbsResourceInstance {
	module := addrs.RootModuleInstance.Child("database", addrs.StringKey("eu"))
	all := make([]addrs.AbsResourceInstance, n)
	for i := range all {
		r := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "vault_database_secret", Name: name}
		if oneEach {
			r.Name += strconv.Itoa(i)
		}
		all[i] = r.Instance(addrs.IntKey(i)).Absolute(module)
	}
	return all
}

func idle(impl *lease) ephemeral.ResourceInstanceRegistration {
	return ephemeral.ResourceInstanceRegistration{Value: cty.True, Impl: impl, RenewAt: time.Now().Add(time.Hour)}
}

func register(ctx context.Context, t tracker, all []addrs.AbsResourceInstance, reg ephemeral.ResourceInstanceRegistration) {
	for _, addr := range all {
		check(t.RegisterInstance(ctx, addr, reg))
	}
}

func check(diags hcl.Diagnostics) {
	if len(diags) > 0 {
		log.Fatal(diags)
	}
}

func nanoseconds(f func()) float64 {
	start := time.Now()
	f()
	return float64(time.Since(start))
}

// closeTime closes the tracker, and checks that impl had all its calls.
func closeTime(ctx context.Context, t tracker, impl *lease, want int) float64 {
	ns := nanoseconds(func() { check(t.Close(ctx)) })
	if got := impl.closes.Load(); got != int64(want) {
		log.Fatalf("%d Close calls, want %d", got, want)
	}
	return ns
}

// memory returns the bytes of heap and stack in use.
func memory() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

func probeReads(ctx context.Context, t tracker) figures {
	const n, passes, turns, slow = 1000, 100, 50, 20 * time.Millisecond
	all, expiring, other := addresses("app", n, false), addresses("expiring", n, false), addresses("slow", 1, false)
	reg := idle(new(lease))
	register(ctx, t, all, reg)
	reg.ExpiresAt = reg.RenewAt.Add(time.Hour)
	register(ctx, t, expiring, reg)
	read := func(all []addrs.AbsResourceInstance, readers int) float64 {
		return nanoseconds(func() {
			var group sync.WaitGroup
			for range readers {
				group.Go(func() {
					for range passes {
						for i := range all {
							if _, live := t.InstanceValue(all[i]); !live {
								log.Fatal("an instance is not live")
							}
						}
					}
				})
			}
			group.Wait()
		}) / float64(n*passes*readers)
	}
	// readBeside reads once a Close has begun. A slow one is compared with one
	// that takes no time, because either may move the reader to a cold core.
	readBeside := func(closeTime time.Duration) float64 {
		impl := &lease{closeTime: closeTime}
		register(ctx, t, other, idle(impl))
		var closing sync.WaitGroup
		defer closing.Wait()
		closing.Go(func() { check(t.CloseInstances(ctx, other[0].ConfigResource())) })
		for impl.closes.Load() == 0 {
			runtime.Gosched()
		}
		return read(all, 1)
	}

	// A core's speed halves whenever its sibling is busy, so the cases that are
	// compared take many short turns, and the mean of each counts.
	mean := figures{}
	for turn := range turns {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f := figures{"two": read(all, 2), "expiring": read(expiring, 1), "one": read(all, 1)}
		runtime.ReadMemStats(&after)
		f["allocs"] = float64(after.Mallocs-before.Mallocs) / (4 * n * passes)
		if turn%2 == 0 {
			f["quick"], f["slow"] = readBeside(0), readBeside(slow)
		} else {
			f["slow"], f["quick"] = readBeside(slow), readBeside(0)
		}
		for name, value := range f {
			mean[name] += value / turns
		}
	}
	return mean
}

// probeLife registers n renewing instances, lets them idle and closes them.
// With chains, each resource depends on the one before.
func probeLife(n int, oneEach, chains bool) probe {
	return func(ctx context.Context, t tracker) figures {
		all, impl := addresses("app", n, oneEach), new(lease)
		reg, deps := idle(impl), make([]addrs.ConfigResource, 1)
		base := addresses("base", 1, false)
		register(ctx, t, base, reg)
		bytes, goroutines := memory(), runtime.NumGoroutine()
		f := figures{"register": nanoseconds(func() {
			deps[0] = base[0].ConfigResource()
			for _, addr := range all {
				if chains {
					reg.DependsOn = deps
				}
				check(t.RegisterInstance(ctx, addr, reg))
				if oneEach {
					deps[0] = addr.ConfigResource()
				}
			}
		}) / float64(n)}
		time.Sleep(300 * time.Millisecond) // for the model's goroutines to park
		f["bytes"] = (memory() - bytes) / float64(n)
		f["goroutines"] = float64(runtime.NumGoroutine()-goroutines) / float64(n)
		f["close"] = closeTime(ctx, t, impl, n+1)
		f["both"] = f["register"] + f["close"]/float64(n)
		runtime.KeepAlive(all)
		return f
	}
}

func probeSlowClose(ctx context.Context, t tracker) figures {
	impl := &lease{closeTime: 10 * time.Millisecond}
	register(ctx, t, addresses("app", 1000, false), idle(impl))
	return figures{"close": closeTime(ctx, t, impl, 1000)}
}

// probeLateness renews 100,000 instances once a second, three times.
func probeLateness(spread time.Duration) probe {
	return func(ctx context.Context, t tracker) figures {
		const n, rounds = 100_000, 3
		first := time.Now().Add(2 * time.Second)
		late := make([]time.Duration, n*rounds)
		var finished sync.WaitGroup
		finished.Add(n)
		for i, addr := range addresses("app", n, false) {
			round := 0
			reg := idle(&lease{renew: func(req renewal.Request) *renewal.Request {
				late[i*rounds+round] = time.Since(req.RenewAt)
				round++
				if round == rounds {
					finished.Done()
				}
				if round < rounds {
					return &renewal.Request{RenewAt: req.RenewAt.Add(time.Second)}
				}
				return &renewal.Request{RenewAt: req.RenewAt.Add(time.Hour)}
			}})
			reg.RenewAt = first.Add(spread * time.Duration(i) / n)
			check(t.RegisterInstance(ctx, addr, reg))
		}
		runtime.GC()
		finished.Wait()
		slices.Sort(late)
		return figures{"p99": float64(late[len(late)*99/100])}
	}
}

// probeFlat returns the memory in use after a tenth of a million steps, and after them all.
func probeFlat(steps func(ctx context.Context, t tracker, n int)) probe {
	return func(ctx context.Context, t tracker) figures {
		steps(ctx, t, 100_000)
		early := memory()
		steps(ctx, t, 900_000)
		defer runtime.KeepAlive(t)
		return figures{"early": early, "late": memory()}
	}
}

// renewals has 1,000 instances renew n times in all, and leaves them open.
func renewals() func(context.Context, tracker, int) {
	var target, count atomic.Int64
	reached := make(chan struct{}, 1)
	return func(ctx context.Context, t tracker, n int) {
		if target.Add(int64(n)) == int64(n) {
			reg := idle(&lease{renew: func(renewal.Request) *renewal.Request {
				if count.Add(1) == target.Load() {
					reached <- struct{}{}
				}
				return &renewal.Request{RenewAt: time.Now().Add(5 * time.Millisecond), Private: make([]byte, 32)}
			}})
			reg.RenewAt = time.Now()
			register(ctx, t, addresses("app", 1000, false), reg)
		}
		<-reached
	}
}

// rounds registers and closes n resources, each with a new name.
func rounds(ctx context.Context, t tracker, n int) {
	addr, reg := addresses("", 1, false)[0], idle(new(lease))
	for i := range n {
		addr.Resource.Resource.Name = "r" + strconv.Itoa(n+i)
		check(t.RegisterInstance(ctx, addr, reg))
		check(t.CloseInstances(ctx, addr.ConfigResource()))
	}
}
