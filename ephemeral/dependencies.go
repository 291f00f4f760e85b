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

// dependencies is the tracker's copy of a DependsOn list. Siblings share theirs,
// so that an instance pays one pointer for it. Nil is the empty list.
type dependencies struct{ resources []addrs.ConfigResource }

// newDependencies copies a list, unless the last of siblings has the same. A
// long list has been through [ShareDependsOn], and is not read again.
func newDependencies(list []addrs.ConfigResource, siblings []*instance) *dependencies {
	if len(list) == 0 {
		return nil
	}
	if n := len(siblings); n > 0 {
		last := siblings[n-1].dependsOn
		if intern.IDOf(last.list()) == intern.IDOf(list) || !intern.Long(list) && slices.Equal(last.list(), list) {
			return last
		}
	}
	if len(list) == 1 { // the usual case, in one allocation
		d := &struct {
			dependencies
			only [1]addrs.ConfigResource
		}{only: [1]addrs.ConfigResource(list)}
		d.resources = d.only[:]
		return &d.dependencies
	}
	return &dependencies{ShareDependsOn(list)}
}

func (d *dependencies) list() []addrs.ConfigResource {
	if d == nil {
		return nil
	}
	return d.resources
}

// A resolver finds the resources that instances depend on. Instances that share
// a list get the same slice, which the closer then also reads only once.
type resolver struct {
	index    *index
	last     *dependencies
	resolved []*resource // for last
	long     map[intern.ID[addrs.ConfigResource]][]*resource
}

func (r *resolver) of(inst *instance) []*resource {
	if inst.dependsOn == r.last {
		return r.resolved
	}
	list := inst.dependsOn.list()
	resolved, known := r.long[intern.IDOf(list)]
	if !known {
		for _, addr := range list {
			if res := r.index.resource(addr); res != nil {
				resolved = append(resolved, res)
			}
		}
	}
	if intern.Long(list) {
		if r.long == nil {
			r.long = map[intern.ID[addrs.ConfigResource]][]*resource{}
		}
		r.long[intern.IDOf(list)] = resolved
	}
	r.last, r.resolved = inst.dependsOn, resolved
	return resolved
}

// ofAll returns what any of the instances depends on. There is at least one.
func (r *resolver) ofAll(instances []*instance) []*resource {
	all := slices.Clip(r.of(instances[0]))
	for i, inst := range instances[1:] {
		if inst.dependsOn != instances[i].dependsOn {
			all = append(all, r.of(inst)...)
		}
	}
	return all
}
