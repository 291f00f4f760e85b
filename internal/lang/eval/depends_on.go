package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
)

// useDependsOn makes v wait for every instance of what it names. A managed
// resource is there already or not at all, so it is not waited for, and needs no state.
func (g *Graph) useDependsOn(v *vertex, dependsOn []hcl.Traversal) {
	for _, t := range dependsOn {
		switch ref, ok := g.resolve(v, t, nil); {
		case !ok:
		case ref.kind == moduleKind:
			g.dependOnCall(v, ref)
		case ref.kind != resourceKind || ref.resource.Mode != addrs.ManagedResourceMode:
			if to := g.refer(v, ref); to != nil {
				v.picks = append(v.picks, pick{to: to})
			}
		}
	}
}

// dependOnCall makes v wait for the output that depends_on names, or else for
// every ephemeral block in the module. Nothing else there has an effect.
func (g *Graph) dependOnCall(v *vertex, ref reference) {
	child := v.module.Children[ref.name]
	if !g.readable(child) {
		return
	}
	g.dependOnAll(v, g.expansion(child), ref.at)
	if i := slices.IndexFunc(ref.rest, func(step hcl.Traverser) bool { return config.StepName(step) != "" }); i >= 0 {
		if output := g.lookup(child, address{kind: outputKind, name: config.StepName(ref.rest[i])}); output != nil {
			g.dependOnAll(v, output, ref.at)
			return
		}
	}
	for _, block := range g.ephemeralBlocks(child) {
		g.dependOnAll(v, block, ref.at)
	}
}

// ephemeralBlocks lists those in a module and below it, and reports the modules
// there that cannot be read.
func (g *Graph) ephemeralBlocks(module *config.Tree) []*Block {
	if !g.readable(module) {
		return nil
	}
	var blocks []*Block
	for _, addr := range resourcesOf(module) {
		if addr.Mode == addrs.EphemeralResourceMode {
			blocks = append(blocks, g.block(module, addr))
		}
	}
	for _, name := range sortedKeys(module.Children) {
		blocks = append(blocks, g.ephemeralBlocks(module.Children[name])...)
	}
	return blocks
}

// readable reports whether a module can be used, and the first time why not.
// That is only a warning if nothing that was asked for needs the module.
func (g *Graph) readable(module *config.Tree) bool {
	if !module.Faults.HasErrors() {
		return true
	}
	if !g.faulted[module] && g.errors < maxErrors {
		g.faulted[module] = true
		if g.optional && !module.PastLimit {
			g.report(asWarnings(module.Faults, "\n\n"+module.Path.String()+" was not checked."))
		} else {
			g.report(neededThrough(module.Faults, chain(g.path, module.Path.String())))
		}
	}
	return false
}
