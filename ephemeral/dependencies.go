package ephemeral

import (
	"slices"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/intern"
)

var sharedLists intern.Lists[addrs.ConfigResource]

// ShareDependsOn returns a copy of list that must never be changed. Any number
// of registrations can use it as their DependsOn at a constant cost each.
//
// Equal lists share their memory in any case. But the tracker has to read an
// ordinary list at every registration, since its owner may have changed it.
func ShareDependsOn(list []addrs.ConfigResource) []addrs.ConfigResource {
	return sharedLists.Copy(list)
}

// A dependency is a link in the tracker's copy of a DependsOn list. Siblings
// share theirs, so an instance pays one pointer for it.
type dependency struct {
	addr addrs.ConfigResource
	next *dependency
}

// newDependencies copies a list, unless the last of siblings has the same.
func newDependencies(list []addrs.ConfigResource, siblings []*instance) (first *dependency) {
	if n := len(siblings); n > 0 && siblings[n-1].dependsOn.equal(list) {
		return siblings[n-1].dependsOn
	}
	for _, addr := range slices.Backward(list) {
		first = &dependency{addr, first}
	}
	return first
}

func (d *dependency) equal(list []addrs.ConfigResource) bool {
	for _, addr := range list {
		if d == nil || d.addr != addr {
			return false
		}
		d = d.next
	}
	return d == nil
}

// A resolver finds the resources that instances depend on. Remembering the
// last list saves the work for all siblings but the first.
type resolver struct {
	index    *index
	list     *dependency
	resolved []*resource
}

func (r *resolver) of(inst *instance) []*resource {
	if inst.dependsOn != r.list {
		r.list, r.resolved = inst.dependsOn, nil
		for d := r.list; d != nil; d = d.next {
			if res := r.index.resource(d.addr); res != nil {
				r.resolved = append(r.resolved, res)
			}
		}
	}
	return r.resolved
}

func (r *resolver) ofAll(instances []*instance) []*resource {
	var all []*resource
	for i, inst := range instances {
		if i == 0 || inst.dependsOn != instances[i-1].dependsOn {
			all = append(all, r.of(inst)...)
		}
	}
	return all
}
