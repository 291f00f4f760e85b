package closer

// components labels each node so that two have the same label exactly when
// each leads to the other. It is Tarjan's algorithm without recursion, since a
// chain may be a million long.
func components(edges lists) []int32 {
	type frame struct{ node, edge int32 }
	n := len(edges.ends) - 1
	var (
		label = make([]int32, n) // 0 until the node's component is complete
		visit = make([]int32, n) // 0 until visited
		low   = make([]int32, n)
		open  []int32
		path  []frame
		count int32
	)
	enter := func(node int32) {
		count++
		visit[node], low[node] = count, count
		open, path = append(open, node), append(path, frame{node, edges.ends[node]})
	}
	for root := range int32(n) {
		if visit[root] == 0 {
			enter(root)
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			node := top.node
			if top.edge < edges.ends[node+1] {
				// An edge is looked at again on the way back, to collect its low.
				if to := edges.items[top.edge]; visit[to] == 0 {
					enter(to)
				} else if top.edge++; label[to] == 0 {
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
