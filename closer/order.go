package closer

// order decides which tasks may start. Its graph has a node for each key that
// some task depends on, so that many tasks depending on many others cost the
// sum of their numbers and not the product.
type order struct {
	ready []int32 // tasks that may start, first come first
	// The rest is nil when no task has a dependency.
	needs   lists   // for each task, the nodes that wait for it; ignored ones are -1
	members lists   // for each node, the tasks with its key
	waits   []int32 // for each node, how many dependents have not ended
}

// lists holds one list of numbers for each index, in two allocations.
type lists struct{ ends, items []int32 }

func (l lists) at(i int32) []int32 { return l.items[l.ends[i]:l.ends[i+1]] }

func newOrder[K comparable](tasks []Task[K]) *order {
	o := &order{ready: make([]int32, 0, len(tasks))}
	var nodes map[K]int32
	for i := range tasks {
		for _, key := range tasks[i].DependsOn {
			if nodes == nil {
				nodes, o.needs.ends = map[K]int32{}, make([]int32, len(tasks)+1)
			}
			node, ok := nodes[key]
			if !ok {
				node = int32(len(nodes))
				nodes[key] = node
			}
			o.needs.items = append(o.needs.items, node)
		}
		if nodes != nil {
			o.needs.ends[i+1] = int32(len(o.needs.items))
		}
	}
	if nodes == nil {
		for i := range tasks {
			o.ready = append(o.ready, int32(i))
		}
		return o
	}
	nodeOf := make([]int32, len(tasks))
	for i := range tasks {
		node, ok := nodes[tasks[i].Key]
		if !ok {
			node = -1
		}
		nodeOf[i] = node
	}
	o.link(nodeOf, len(nodes))
	return o
}

// link counts what each node waits for, leaving out the edges of cycles.
func (o *order) link(nodeOf []int32, nodes int) {
	o.members = invert(nodeOf, nodes)
	o.waits = make([]int32, nodes)
	component := components(o.edges())
	for task, from := range nodeOf {
		needs := o.needs.at(int32(task))
		for i, to := range needs {
			if from >= 0 && component[from] == component[to] {
				needs[i] = -1
			} else {
				o.waits[to]++
			}
		}
	}
	for task, node := range nodeOf {
		if node < 0 || o.waits[node] == 0 {
			o.ready = append(o.ready, int32(task))
		}
	}
}

// invert lists the tasks of each node.
func invert(nodeOf []int32, nodes int) lists {
	// Counted two places up, the sums become ends as the items are filled in.
	ends := make([]int32, nodes+2)
	for _, node := range nodeOf {
		if node >= 0 {
			ends[node+2]++
		}
	}
	for i := range nodes + 1 {
		ends[i+1] += ends[i]
	}
	items := make([]int32, ends[nodes+1])
	for task, node := range nodeOf {
		if node >= 0 {
			items[ends[node+1]] = int32(task)
			ends[node+1]++
		}
	}
	return lists{ends[:nodes+1], items}
}

// edges lists the nodes that each node's tasks depend on.
func (o *order) edges() lists {
	edges := lists{make([]int32, len(o.waits)+1), make([]int32, 0, len(o.needs.items))}
	for node := range int32(len(o.waits)) {
		for _, task := range o.members.at(node) {
			edges.items = append(edges.items, o.needs.at(task)...)
		}
		edges.ends[node+1] = int32(len(edges.items))
	}
	return edges
}

// take removes the first task that may start.
func (o *order) take() int {
	task := o.ready[0]
	o.ready = o.ready[1:]
	return int(task)
}

// ended lets start what waited only for task.
func (o *order) ended(task int) {
	if o.waits == nil {
		return
	}
	for _, node := range o.needs.at(int32(task)) {
		if node < 0 {
			continue
		}
		if o.waits[node]--; o.waits[node] == 0 {
			o.ready = append(o.ready, o.members.at(node)...)
		}
	}
}

// giveWay lets every task start.
func (o *order) giveWay() {
	for node, waits := range o.waits {
		if waits > 0 {
			o.ready = append(o.ready, o.members.at(int32(node))...)
		}
	}
	o.waits = nil
}
