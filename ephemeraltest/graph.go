package ephemeraltest

import "github.com/tflease/tflease/addrs"

// A graph holds what each resource depends on. It may have cycles.
type graph map[addrs.ConfigResource]map[addrs.ConfigResource]bool

func newGraph(leases []*history, dependsOn func(*history) []addrs.ConfigResource) graph {
	g := graph{}
	for _, h := range leases {
		from := h.addr.ConfigResource()
		for _, to := range dependsOn(h) {
			if g[from] == nil {
				g[from] = map[addrs.ConfigResource]bool{}
			}
			g[from][to] = true
		}
	}
	return g
}

// reach returns from and all that it depends on, directly or not.
func (g graph) reach(from addrs.ConfigResource) map[addrs.ConfigResource]bool {
	seen := map[addrs.ConfigResource]bool{from: true}
	for queue := []addrs.ConfigResource{from}; len(queue) > 0; queue = queue[1:] {
		for to := range g[queue[0]] {
			if !seen[to] {
				seen[to] = true
				queue = append(queue, to)
			}
		}
	}
	return seen
}
