package closer

// components labels each node so that two have the same label exactly when
// each leads to the other. It is Tarjan's algorithm without recursion, since a
// chain may be a million long.
func components(edges lists) []int32 {
	type frame struct{ node, edge int32 }
	n := edges.len()
	var (
		label = make([]int32, n) // 0 until the node's component is complete
		visit = make([]int32, n) // 0 until visited
		low   = make([]int32, n) // the earliest visit that the node leads back to
		open  []int32            // visited nodes that have no label yet
		path  []frame            // stands in for the call stack
		count int32
	)
	enter := func(node int32) {
		count++
		visit[node], low[node] = count, count
		open, path = append(open, node), append(path, frame{node, edges.starts[node]})
	}
	for root := range n {
		if visit[root] == 0 {
			enter(root)
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			node := top.node
			if top.edge < edges.starts[node+1] {
				to := edges.items[top.edge]
				if visit[to] == 0 {
					enter(to) // This edge is looked at again once to has been explored.
					continue
				}
				top.edge++
				if label[to] == 0 {
					low[node] = min(low[node], low[to])
				}
				continue
			}
			path = path[:len(path)-1]
			for low[node] == visit[node] && label[node] == 0 {
				label[open[len(open)-1]] = visit[node]
				open = open[:len(open)-1]
			}
		}
	}
	return label
}
