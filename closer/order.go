package closer

// order decides which tasks may start.
//
// Its graph has a node for each key that some task depends on, and one for
// each DependsOn slice. A key leads to the slices of its tasks, and a slice to
// its keys. So where many tasks depend on many others, through one key or one
// shared slice, the cost is the sum of their numbers and not the product.
type order struct {
	ready []int32 // tasks that may start, oldest first

	// The rest is empty when no task has a dependency.
	keysOf    lists   // for each slice, its keys
	tasksOf   lists   // for each key, the tasks that have it
	component []int32 // for each key, and then each slice; equal within a cycle
	groupOf   []int32 // for each task, its place in groups, or none
	groups    []group
	blockers  []int32 // for each key, how many groups hold up its tasks
}

// A group is the tasks that hold up the same keys. Each slice has two: one for
// the tasks that it leads back to, and one for the others.
type group struct {
	slice   int32
	inCycle bool
	left    int32 // tasks that have not ended
}

const none = -1

// lists holds one list of numbers for each index, in two allocations.
type lists struct{ starts, items []int32 }

func newLists() lists { return lists{starts: []int32{0}} }

func (l *lists) len() int32 { return int32(len(l.starts) - 1) }

func (l *lists) at(i int32) []int32 { return l.items[l.starts[i]:l.starts[i+1]] }

// endList makes a list of the items that were appended since the last one.
func (l *lists) endList() { l.starts = append(l.starts, int32(len(l.items))) }

func newOrder[K comparable](tasks []Task[K]) *order {
	o := &order{ready: make([]int32, 0, len(tasks))}
	keys, keysOf, sliceOf := numberDependencies(tasks)
	if len(keys) == 0 {
		for i := range tasks {
			o.ready = append(o.ready, int32(i))
		}
		return o
	}
	keyOf := make([]int32, len(tasks))
	for i := range tasks {
		key, ok := keys[tasks[i].Key]
		if !ok {
			key = none
		}
		keyOf[i] = key
	}
	o.keysOf, o.tasksOf = keysOf, tasksByKey(keyOf, len(keys))
	o.component = components(o.edges(sliceOf))
	o.countBlockers(keyOf, sliceOf)
	for task, key := range keyOf {
		if key == none || o.blockers[key] == 0 {
			o.ready = append(o.ready, int32(task))
		}
	}
	return o
}

// numberDependencies numbers the DependsOn slices of tasks, and the keys in them.
func numberDependencies[K comparable](tasks []Task[K]) (keys map[K]int32, keysOf lists, sliceOf []int32) {
	// A slice shorter than this is cheaper to repeat than to look up.
	const worthSharing = 8
	type identity struct {
		first  *K
		length int
	}
	seen := map[identity]int32{}
	keys, keysOf, sliceOf = map[K]int32{}, newLists(), make([]int32, len(tasks))
	for i := range tasks {
		dependsOn := tasks[i].DependsOn
		if len(dependsOn) == 0 {
			sliceOf[i] = none
			continue
		}
		if len(dependsOn) >= worthSharing {
			id := identity{&dependsOn[0], len(dependsOn)}
			if slice, ok := seen[id]; ok {
				sliceOf[i] = slice
				continue
			}
			seen[id] = keysOf.len()
		}
		sliceOf[i] = keysOf.len()
		for _, k := range dependsOn {
			key, ok := keys[k]
			if !ok {
				key = int32(len(keys))
				keys[k] = key
			}
			keysOf.items = append(keysOf.items, key)
		}
		keysOf.endList()
	}
	return keys, keysOf, sliceOf
}

// tasksByKey is a counting sort of the tasks that have a numbered key.
func tasksByKey(keyOf []int32, keys int) lists {
	counts := make([]int32, keys)
	for _, key := range keyOf {
		if key != none {
			counts[key]++
		}
	}
	starts := make([]int32, keys+1)
	for key, count := range counts {
		starts[key+1] = starts[key] + count
	}
	items, filled := make([]int32, starts[keys]), make([]int32, keys)
	for task, key := range keyOf {
		if key != none {
			items[starts[key]+filled[key]] = int32(task)
			filled[key]++
		}
	}
	return lists{starts, items}
}

// sliceNode returns a slice's node in the graph. Those of the keys come first.
func (o *order) sliceNode(slice int32) int32 { return o.tasksOf.len() + slice }

// edges lists where each node of the graph leads.
func (o *order) edges(sliceOf []int32) lists {
	edges := newLists()
	for key := range o.tasksOf.len() {
		for _, task := range o.tasksOf.at(key) {
			if slice := sliceOf[task]; slice != none {
				edges.items = append(edges.items, o.sliceNode(slice))
			}
		}
		edges.endList()
	}
	for slice := range o.keysOf.len() {
		edges.items = append(edges.items, o.keysOf.at(slice)...)
		edges.endList()
	}
	return edges
}

// countBlockers puts the tasks in groups, and counts the groups that hold up each key.
func (o *order) countBlockers(keyOf, sliceOf []int32) {
	o.groupOf, o.groups = make([]int32, len(keyOf)), make([]group, 2*o.keysOf.len())
	o.blockers = make([]int32, o.tasksOf.len())
	for task, slice := range sliceOf {
		if slice == none {
			o.groupOf[task] = none
			continue
		}
		inCycle := keyOf[task] != none && o.sameCycle(keyOf[task], slice)
		o.groupOf[task] = 2 * slice
		if inCycle {
			o.groupOf[task]++
		}
		g := &o.groups[o.groupOf[task]]
		if g.left == 0 {
			g.slice, g.inCycle = slice, inCycle
			o.eachBlocked(g, func(key int32) { o.blockers[key]++ })
		}
		g.left++
	}
}

func (o *order) sameCycle(key, slice int32) bool {
	return o.component[key] == o.component[o.sliceNode(slice)]
}

// eachBlocked calls f with the keys that g holds up: those of its slice, but
// for any that lead back to g.
func (o *order) eachBlocked(g *group, f func(key int32)) {
	for _, key := range o.keysOf.at(g.slice) {
		if !g.inCycle || !o.sameCycle(key, g.slice) {
			f(key)
		}
	}
}

// takeReady removes the tasks that may start. The result is valid until o next changes.
func (o *order) takeReady() []int32 {
	ready := o.ready
	o.ready = o.ready[:0]
	return ready
}

// ended makes ready the tasks that waited only for task.
func (o *order) ended(task int) {
	if o.blockers == nil || o.groupOf[task] == none {
		return
	}
	g := &o.groups[o.groupOf[task]]
	g.left--
	if g.left > 0 {
		return
	}
	o.eachBlocked(g, func(key int32) {
		o.blockers[key]--
		if o.blockers[key] == 0 {
			o.ready = append(o.ready, o.tasksOf.at(key)...)
		}
	})
}

// giveWay makes every task ready.
func (o *order) giveWay() {
	for key, blockers := range o.blockers {
		if blockers > 0 {
			o.ready = append(o.ready, o.tasksOf.at(int32(key))...)
		}
	}
	o.blockers = nil
}
