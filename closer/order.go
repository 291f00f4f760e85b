package closer

import "github.com/tflease/tflease/internal/core/graph"

// order decides which tasks may start: a task waits until every task that
// depends on its key has ended, unless the two are in a cycle.
//
// Tasks that share a DependsOn slice hold its keys back together. So where many
// tasks depend on many others, the cost is the sum of their numbers and not the
// product.
type order struct {
	ready  []int   // tasks that may start, oldest first
	holdOf []*hold // for each task, or nil if it keeps no other waiting
	keys   []*key
}

// A key stands for all the tasks that have it.
type key struct {
	node  int // in the graph
	tasks []int
	holds int // how many keep those tasks waiting
}

// A hold keeps some keys waiting until all its tasks have ended.
type hold struct {
	keys  []*key
	tasks int // that have not ended
}

// A dependencyList is one DependsOn slice, which many tasks may share.
type dependencyList struct {
	node int // in the graph
	keys []*key
	// A task that one of the keys leads back to must not hold that key, or both
	// would wait for ever. So such tasks have a hold of their own.
	inCycle, outside hold
}

// dependencies is a graph in which a key leads to the lists of its tasks, and a
// list to its keys. It has only the keys that some task depends on.
type dependencies[K comparable] struct {
	keys  map[K]*key
	lists map[sliceID[K]]*dependencyList
	edges [][]int
}

// A sliceID is equal for two slices that are the same memory.
type sliceID[K comparable] struct {
	first  *K
	length int
}

// list returns the list for a DependsOn that is not empty, and adds it if it is new.
func (d *dependencies[K]) list(dependsOn []K) *dependencyList {
	id := sliceID[K]{&dependsOn[0], len(dependsOn)}
	if list := d.lists[id]; list != nil {
		return list
	}
	list := &dependencyList{node: d.addNode()}
	d.lists[id] = list
	for _, name := range dependsOn {
		k := d.keys[name]
		if k == nil {
			k = &key{node: d.addNode()}
			d.keys[name] = k
		}
		list.keys = append(list.keys, k)
		d.edges[list.node] = append(d.edges[list.node], k.node)
	}
	return list
}

func (d *dependencies[K]) addNode() int {
	d.edges = append(d.edges, nil)
	return len(d.edges) - 1
}

func newOrder[K comparable](tasks []Task[K]) *order {
	d := dependencies[K]{keys: map[K]*key{}, lists: map[sliceID[K]]*dependencyList{}}
	listOf, keyOf := make([]*dependencyList, len(tasks)), make([]*key, len(tasks))
	for i, task := range tasks {
		if len(task.DependsOn) > 0 {
			listOf[i] = d.list(task.DependsOn)
		}
	}
	o := &order{holdOf: make([]*hold, len(tasks))}
	for i, task := range tasks {
		k := d.keys[task.Key]
		if k == nil {
			continue
		}
		if len(k.tasks) == 0 {
			o.keys = append(o.keys, k)
		}
		keyOf[i], k.tasks = k, append(k.tasks, i)
		if list := listOf[i]; list != nil {
			d.edges[k.node] = append(d.edges[k.node], list.node)
		}
	}
	component := graph.Components(d.edges)
	for i, list := range listOf {
		if list != nil {
			o.holdOf[i] = list.join(keyOf[i], component)
		}
	}
	for i, k := range keyOf {
		if k == nil || k.holds == 0 {
			o.ready = append(o.ready, i)
		}
	}
	return o
}

// join adds a task with the given key, or with one that nothing depends on, to
// one of the list's two holds.
func (l *dependencyList) join(own *key, component []int) *hold {
	inCycle := func(k *key) bool { return k != nil && component[k.node] == component[l.node] }
	h := &l.outside
	if inCycle(own) {
		h = &l.inCycle
	}
	h.tasks++
	if h.tasks > 1 {
		return h
	}
	for _, k := range l.keys {
		if !inCycle(own) || !inCycle(k) {
			h.keys = append(h.keys, k)
			k.holds++
		}
	}
	return h
}

// takeReady removes the tasks that may start. The result is valid until o next changes.
func (o *order) takeReady() []int {
	ready := o.ready
	o.ready = o.ready[:0]
	return ready
}

// ended makes ready the tasks that waited only for task.
func (o *order) ended(task int) {
	h := o.holdOf[task]
	if h == nil {
		return
	}
	h.tasks--
	if h.tasks > 0 {
		return
	}
	for _, k := range h.keys {
		k.holds--
		if k.holds == 0 {
			o.ready = append(o.ready, k.tasks...)
		}
	}
}

// giveWay makes every task ready.
func (o *order) giveWay() {
	for _, k := range o.keys {
		if k.holds > 0 {
			o.ready = append(o.ready, k.tasks...)
		}
	}
	o.keys = nil
	clear(o.holdOf)
}
