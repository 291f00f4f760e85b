package run

import (
	"github.com/tflease/tflease/internal/lang/eval"
)

// inTurn runs do while nothing else is being brought up to date.
func (t *task) inTurn(do func() bool) bool {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
		return do()
	case <-t.ctx.Done():
		return false
	}
}

// source gives what b is to be opened or read from now.
func (t *task) source(b *block) (from source, ok bool) {
	ok = t.inTurn(func() bool { return t.refresh(t.plan.Dependencies(b.Block)) && t.takeSource(b, &from) })
	return from, ok
}

// takeSource must be called in the turn.
func (t *task) takeSource(b *block, into *source) bool {
	instances, diags := t.values.Instances(t.ctx, b.Block)
	if !t.report(diags) || instances == nil {
		return false
	}
	*into = source{instances: instances, release: func() {}}
	if c := b.configuration; c != nil {
		into.process, into.release = c.process, c.process.hold()
	}
	return true
}

// catchUp brings all that n depends on up to date.
func (t *task) catchUp(n eval.Node) bool {
	return t.inTurn(func() bool { return t.refresh(t.plan.Dependencies(n)) })
}

// refresh brings nodes up to date with the current generation of each lease: it
// gives the evaluator their values, reads data again, and configures providers
// anew, wherever an argument has changed. It must be called in the turn.
func (t *task) refresh(nodes []eval.Node) bool {
	if !t.outdated.Load() {
		return true
	}
	// The tracker's events tell of a replacement, so the hooks do not. And t's own
	// slots may all be taken by calls that wait for the turn.
	quiet := t.newTask(t.ctx, Hooks{})
	ok := quiet.update(nodes, map[eval.Node]bool{})
	return t.report(quiet.diags) && ok
}

func (t *task) update(nodes []eval.Node, seen map[eval.Node]bool) bool {
	for _, n := range nodes {
		if seen[n] {
			continue
		}
		seen[n] = true
		if b, ok := n.(*eval.Block); ok && b.Ephemeral() { // only a successor changes its value
			t.takeSuccessors(t.blocks[b])
			continue
		}
		if !t.update(t.plan.Dependencies(n), seen) || t.stopped() || !t.updateNode(n) {
			return false
		}
	}
	return true
}

func (t *task) updateNode(n eval.Node) bool {
	switch n := n.(type) {
	case *eval.Provider:
		return t.configure(t.configurations[n])
	case *eval.Block:
		var from source
		if !t.takeSource(t.blocks[n], &from) {
			return false
		}
		defer from.release()
		return t.read(t.blocks[n], from)
	}
	return true // the evaluator sees to the others
}
