// Package graph finds the cycles among dependencies.
package graph

// Components labels the nodes so that two have the same label exactly when each
// leads to the other. edges[n] lists the nodes that n leads to directly.
//
// It is Tarjan's algorithm without recursion, since a chain may be a million long.
func Components(edges [][]int) []int {
	type frame struct{ node, edge int }
	var (
		label = make([]int, len(edges)) // 0 until the node's component is complete
		visit = make([]int, len(edges)) // 0 until visited
		low   = make([]int, len(edges)) // the earliest visit that the node leads back to
		open  []int                     // visited nodes that have no label yet
		path  []frame                   // stands in for the call stack
		count int
	)
	enter := func(node int) {
		count++
		visit[node], low[node] = count, count
		open, path = append(open, node), append(path, frame{node: node})
	}
	for root := range edges {
		if visit[root] == 0 {
			enter(root)
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			node := top.node
			if top.edge < len(edges[node]) {
				to := edges[node][top.edge]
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
