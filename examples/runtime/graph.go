package main

import (
	"context"
	"slices"
	"sync"
)

// A node runs when all that come before it have succeeded.
type node struct {
	name   string
	before []*node
	run    func(context.Context) diagnostics

	done      chan struct{}
	succeeded bool
	diags     diagnostics
}

type graph struct{ nodes []*node }

func (g *graph) add(name string, run func(context.Context) diagnostics) *node {
	n := &node{name: name, run: run, done: make(chan struct{})}
	g.nodes = append(g.nodes, n)
	return n
}

// after returns the nodes that wait for n, directly or not.
func (g *graph) after(n *node) (found []*node) {
	for queue := []*node{n}; len(queue) > 0; queue = queue[1:] {
		for _, other := range g.nodes {
			if slices.Contains(other.before, queue[0]) && !slices.Contains(found, other) {
				found, queue = append(found, other), append(queue, other)
			}
		}
	}
	return found
}

// walk runs the nodes side by side. Once ctx has ended, it starts no more.
func (g *graph) walk(ctx context.Context) (diags diagnostics) {
	var running sync.WaitGroup
	for _, n := range g.nodes {
		running.Go(func() {
			defer close(n.done)
			for _, other := range n.before {
				<-other.done
				if !other.succeeded {
					return
				}
			}
			if ctx.Err() == nil {
				n.diags = n.run(ctx)
				n.succeeded = !n.diags.hasErrors()
			}
		})
	}
	running.Wait()
	for _, n := range g.nodes {
		diags = append(diags, n.diags...)
	}
	if ctx.Err() != nil {
		diags = append(diags, failure("Interrupted", context.Cause(ctx).Error())...)
	}
	return diags
}
