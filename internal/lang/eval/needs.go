package eval

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
)

// A pick says which instances of another node a reference needs.
type pick struct {
	to Node
	// keys go on from the instance of the module that has the reference: through
	// the calls down to the module of to, and then to an instance of to. Where
	// they end, every instance is needed.
	keys []chooser
	// ofInstances says that the reference is evaluated only in the instances of
	// its node, of which there may be none.
	ofInstances bool
}

// forInstances runs link, which adds references that only the instances of v evaluate.
func (v *vertex) forInstances(link func()) {
	first := len(v.picks)
	link()
	for i := first; i < len(v.picks); i++ {
		v.picks[i].ofInstances = true
	}
}

// A chooser gives the key at one step of a pick. The zero value gives anyKey.
type chooser struct {
	fixed    addrs.InstanceKey
	own      bool     // it is the key of the instance that has the reference
	computed *keyExpr // it is the value of an expression
}

// A survey works out which instances are needed. It evaluates only keys, and
// what those refer to. Whatever fails or waits for a provider's result is unknown
// to it, and an unknown key needs every instance.
type survey struct {
	*pass
	ctx   context.Context
	found map[Node]*selection
}

// needs gives the instances of nodes that the request needs. Each of nodes must
// come after its dependencies. A node with no such instance is left out.
func (g *Graph) needs(ctx context.Context, nodes []Node) map[Node]*selection {
	s := survey{g.newPass(surveying, nil), ctx, map[Node]*selection{}}
	for _, r := range g.roots {
		s.need(r.node, r.keys)
	}
	for _, n := range slices.Backward(nodes) {
		if s.found[n] == nil || ctx.Err() != nil {
			continue
		}
		mayLack := sync.OnceValue(func() bool { return s.mayLackInstances(n) })
		for _, p := range n.common().picks {
			if p.ofInstances && mayLack() || slices.ContainsFunc(p.keys, func(c chooser) bool { return c.computed != nil }) {
				s.followEach(n, p)
			} else {
				s.follow(n, p)
			}
		}
	}
	return s.found
}

func depth(module *config.Tree) int {
	n := 0
	for ; module.Parent != nil; module = module.Parent {
		n++
	}
	return n
}

// need adds to the needed instances of n. For a node in a module further up,
// such as a provider, path is longer than it has to be.
func (s survey) need(n Node, path keyPath) {
	if s.found[n] == nil {
		s.found[n] = &selection{}
	}
	s.found[n].add(path[:min(len(path), depth(n.common().module)+1)])
}

// mayLackInstances reports whether what is needed of n may name no instance
// somewhere, so that each place has to be looked at.
func (s survey) mayLackInstances(n Node) bool {
	expansions := s.expansionsOf(n)
	return !s.found[n].all || len(expansions) == 0 || slices.ContainsFunc(expansions, func(x expansion) bool { return x.count == 0 })
}

// follow passes the needs of n on through a pick, without looking at single instances.
func (s survey) follow(n Node, p pick) {
	modules := depth(n.common().module)
	length := modules
	if slices.ContainsFunc(p.keys, func(c chooser) bool { return c.own }) {
		length++
	}
	for path := range s.found[n].paths(length) {
		target := path[:modules].with()
		for _, c := range p.keys {
			if c.own {
				c.fixed = path[modules]
			}
			target = append(target, c.fixed)
		}
		s.need(p.to, target)
	}
}

// followEach passes the needs of n on through a pick, instance by instance.
func (s survey) followEach(n Node, p pick) {
	v := n.common()
	var exprs []config.Expression
	perInstance := false
	for _, c := range p.keys {
		if c.computed != nil {
			exprs = append(exprs, c.computed.parts()...)
			perInstance = perInstance || c.computed.perInstance && v.perInstance
		}
	}
	f := s.frameFor(s.ctx, v, exprs)
	scopes := map[int]scope{} // so that the instances in one module share its cache
	scopeIn := func(m moduleInstance) scope {
		if _, made := scopes[m.index]; !made && len(exprs) > 0 {
			scopes[m.index] = f.scopeIn(m)
		}
		return scopes[m.index]
	}
	modules := depth(v.module)
	for path := range s.found[n].paths(modules) {
		for m, at := range s.modulesAt(v, path) {
			if !p.ofInstances {
				s.needChosen(p, at, scopeIn(m))
				continue
			}
			for names := range s.expansionsOf(n)[m.index].namesOf(s.found[n].ownKeys(path)) {
				if !perInstance {
					s.needChosen(p, at, scopeIn(m))
					break
				}
				s.needChosen(p, at, scopeIn(m).with(names))
			}
		}
	}
}

// needChosen adds the instances that p's keys choose in a scope, going on from path.
func (s survey) needChosen(p pick, path keyPath, in scope) {
	if len(p.keys) == 0 {
		s.need(p.to, path)
		return
	}
	keys := []addrs.InstanceKey{p.keys[0].fixed}
	if computed := p.keys[0].computed; computed != nil {
		keys = computed.evaluate(in)
	}
	for _, key := range keys {
		s.needChosen(pick{to: p.to, keys: p.keys[1:]}, path.with(key), in)
	}
}

// expansionsOf gives the instances of a block, or for an input those of its call,
// in each instance of n's module.
func (s survey) expansionsOf(n Node) []expansion {
	if input, ok := n.(*inputNode); ok {
		n = input.expansion
	}
	return s.resolve(s.ctx, n).expansions
}

// modulesAt yields the instances of v's module that path selects, each with its
// own path. A stand-in for unknown instances keeps the key that path has for it.
func (s survey) modulesAt(v *vertex, path keyPath) iter.Seq2[moduleInstance, keyPath] {
	return func(yield func(moduleInstance, keyPath) bool) {
		if v.home == nil {
			yield(rootModule.all[0], nil)
			return
		}
		res, last := s.resolve(s.ctx, v.home), len(path)-1
		for parent, at := range s.modulesAt(&v.home.vertex, path[:last]) {
			for i, key := range res.expansions[parent.index].matching(path[last]) {
				if !yield(res.modules.byParent[parent.index][i], at.with(key)) {
					return
				}
			}
		}
	}
}

// unknownResult stands for a node that is not needed, or that a survey could not evaluate.
var unknownResult = &result{values: []cty.Value{cty.DynamicVal}}
