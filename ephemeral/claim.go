package ephemeral

import (
	"slices"
	"sync/atomic"
)

// A claim is the instances of one resource that one close call has taken.
// Taking them under the tracker's lock is what closes each exactly once.
type claim struct {
	owner     *shutdown
	resource  *resource
	next      *claim
	instances []*instance
	parts     atomic.Int32  // the closes, and whatever else it waits for, that have not ended
	done      chan struct{} // made by the first to wait for it, under the tracker's lock
}

// owner returns the shutdown that is closing inst, if any. It needs the tracker's lock.
func (inst *instance) owner() *shutdown {
	for c := inst.resource.claims; c != nil; c = c.next {
		if inst.in(c.instances) {
			return c.owner
		}
	}
	return nil
}

// partEnded ends the claim once all its parts have ended.
func (c *claim) partEnded() {
	if c.parts.Add(-1) > 0 {
		return
	}
	r := c.owner.tracker
	r.mu.Lock()
	defer r.mu.Unlock()
	res := c.resource
	link := &res.claims
	for *link != c {
		link = &(*link).next
	}
	*link, c.next = c.next, nil
	r.claims--
	switch {
	case r.drained == nil:
		r.retire(res, c.instances)
	case r.claims == 0:
		// Resources are cleared first, or a closed instance would read as not yet registered.
		r.index.resources.clear()
		r.index.instances.clear()
		r.resources, r.markers = nil, nil
		close(r.drained)
	}
	if c.done != nil {
		close(c.done)
	}
}

// retire removes closed instances from the index. If their resource has others,
// a missing instance would read as not yet registered, so each is replaced by a
// marker that reads as closed and holds no value.
func (r *Resources) retire(res *resource, closed []*instance) {
	if len(res.open) > 0 || res.claims != nil {
		for _, inst := range closed {
			marker := &instance{resource: res, module: inst.module, key: inst.key}
			marker.closing.Store(true)
			if r.index.replace(inst, marker) {
				r.addMarker(marker)
			}
		}
		return
	}
	r.index.removeResource(res)
	last := r.resources[len(r.resources)-1]
	last.position, r.resources[res.position] = res.position, last
	r.resources = slices.Delete(r.resources, len(r.resources)-1, len(r.resources))
	for marker := range r.markers[res] {
		r.index.replace(marker, nil)
	}
	delete(r.markers, res)
	for _, inst := range closed {
		r.index.replace(inst, nil)
	}
}

func (r *Resources) addMarker(marker *instance) {
	if r.markers == nil {
		r.markers = map[*resource]map[*instance]struct{}{}
	}
	if r.markers[marker.resource] == nil {
		r.markers[marker.resource] = map[*instance]struct{}{}
	}
	r.markers[marker.resource][marker] = struct{}{}
}
