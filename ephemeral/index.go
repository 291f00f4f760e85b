package ephemeral

import (
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/tflease/tflease/addrs"
)

// index finds instances and resources by address. Writers hold the tracker's
// lock, and readers take none. A map under a lock would make readers wait, and
// it or a sync.Map would store each address a second time.
type index struct {
	once      sync.Once
	seed      maphash.Seed
	instances table[instance]
	resources table[resource]
}

func (x *index) hashResource(r *addrs.Resource, module uint64) uint64 {
	return module ^ bits.RotateLeft64(maphash.String(x.seed, r.Type), 17) ^ bits.RotateLeft64(maphash.String(x.seed, r.Name), 34)
}

func (x *index) init() { x.once.Do(func() { x.seed = maphash.MakeSeed() }) }

// hashInstance mixes the parts by hand, because with maphash.Comparable on the
// whole address a read takes about a third longer. It does not let addr escape,
// so a caller's key stays on its stack.
func (x *index) hashInstance(addr *addrs.AbsResourceInstance) uint64 {
	x.init()
	var module, key uint64
	if !addr.Module.IsRoot() {
		module = maphash.Comparable(x.seed, addr.Module)
	}
	switch k := addr.Resource.Key.(type) {
	case addrs.IntKey:
		key = uint64(k) + 1
	case addrs.StringKey:
		key = maphash.String(x.seed, string(k))
	}
	hi, lo := bits.Mul64(x.hashResource(&addr.Resource.Resource, module)+key, 0x9e3779b97f4a7c15)
	return (hi ^ lo) | occupied
}

func (x *index) hashBlock(addr *addrs.ConfigResource) uint64 {
	x.init()
	return x.hashResource(&addr.Resource, maphash.Comparable(x.seed, addr.Module)) | occupied
}

// validKey is false for pointers to keys and for types that embed one, which
// satisfy the interface but do not compare as keys do.
func validKey(key addrs.InstanceKey) bool {
	switch key.(type) {
	case nil, addrs.IntKey, addrs.StringKey:
		return true
	}
	return false
}

func (x *index) instance(hash uint64, addr *addrs.AbsResourceInstance) *instance {
	return x.instances.find(hash, func(inst *instance) bool {
		return inst.key == addr.Resource.Key && inst.module == addr.Module && inst.resource.addr.Resource == addr.Resource.Resource
	})
}

func (x *index) resource(addr addrs.ConfigResource) *resource {
	return x.resources.find(x.hashBlock(&addr), func(res *resource) bool { return res.addr == addr })
}

func (x *index) addResource(res *resource) { x.resources.swap(x.hashBlock(&res.addr), nil, res) }

func (x *index) removeResource(res *resource) { x.resources.swap(x.hashBlock(&res.addr), res, nil) }

// replace puts with, which may be nil, in the place of inst, unless a newer
// registration has taken that. It reports whether it did.
func (x *index) replace(inst, with *instance) bool {
	addr := inst.addr()
	return x.instances.swap(x.hashInstance(&addr), inst, with)
}

// A table is a hash table with open addressing, for one writer and any number
// of readers. A slot keeps its hash until the table is rebuilt into new
// memory, so a reader's probe is never cut short.
type table[T any] struct {
	slots      atomic.Pointer[[]slot[T]]
	live, used int
}

type slot[T any] struct {
	hash atomic.Uint64
	item atomic.Pointer[T]
}

const (
	occupied = 1 << 63 // set in every hash, so that zero is an empty slot
	minSlots = 16
)

func (t *table[T]) find(hash uint64, match func(*T) bool) *T {
	p := t.slots.Load()
	if p == nil {
		return nil
	}
	slots := *p
	for i := hash; ; i++ {
		s := &slots[i&uint64(len(slots)-1)]
		switch s.hash.Load() {
		case 0:
			return nil
		case hash:
			if item := s.item.Load(); item != nil && match(item) {
				return item
			}
		}
	}
}

// swap replaces old with item, and reports whether old was there. A nil old
// adds, and a nil item removes.
func (t *table[T]) swap(hash uint64, old, item *T) bool {
	p := t.slots.Load()
	if p == nil || old == nil && t.used >= len(*p)/4*3 || len(*p) > minSlots && t.live < len(*p)/32 {
		p = t.rebuild(p)
	}
	s := probe(*p, hash, old)
	if s.hash.Load() == 0 {
		if old != nil {
			return false
		}
		t.used++
	}
	s.item.Store(item)
	s.hash.Store(hash)
	if old == nil {
		t.live++
	} else if item == nil {
		t.live--
	}
	return true
}

// probe returns the slot that holds item under hash, or else the first empty one.
func probe[T any](slots []slot[T], hash uint64, item *T) *slot[T] {
	for i := hash; ; i++ {
		s := &slots[i&uint64(len(slots)-1)]
		if h := s.hash.Load(); h == 0 || h == hash && s.item.Load() == item {
			return s
		}
	}
}

// rebuild moves the items to a table that they fill at most half.
func (t *table[T]) rebuild(old *[]slot[T]) *[]slot[T] {
	slots := make([]slot[T], max(minSlots, 1<<bits.Len(uint(2*t.live))))
	if old != nil {
		for i := range *old {
			from := &(*old)[i]
			if item := from.item.Load(); item != nil {
				to := probe(slots, from.hash.Load(), nil)
				to.item.Store(item)
				to.hash.Store(from.hash.Load())
			}
		}
	}
	t.used = t.live
	t.slots.Store(&slots)
	return &slots
}

// clear empties the table.
func (t *table[T]) clear() {
	t.slots.Store(nil)
	t.live, t.used = 0, 0
}
