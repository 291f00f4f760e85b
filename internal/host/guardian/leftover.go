package guardian

import (
	"cmp"
	"context"
	"slices"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/intern"
)

// A leftover is a lease that no tracker is going to close.
type leftover struct {
	id, plugin uint64
	record     leaseRecord
	dependsOn  []string // resources; leases share this slice
	closer     closer.Closer

	// busy, if not nil, is closed when a Renew in flight has ended.
	busy <-chan struct{}
}

// A closeKey is a resource, which stands for all generations of all its
// instances, or else one lease that has no address.
type closeKey struct {
	resource string
	lease    uint64
}

// An outcome lets a leftover wait for its Renew, and keeps its last error.
type outcome struct {
	closer.Closer
	busy <-chan struct{}
	err  *error
}

func (o outcome) Prepare(wait func(idle <-chan struct{})) {
	if o.busy != nil {
		wait(o.busy)
	}
}

func (o outcome) Finish(err error) { *o.err = err }

// closeLeftovers closes leases, dependents first and within the limits. It
// returns the last error of each.
func closeLeftovers(leases []leftover, limits Limits) []error {
	errs := make([]error, len(leases))
	byAge := make([]int, len(leases))
	for i := range byAge {
		byAge[i] = i
	}
	slices.SortFunc(byAge, func(a, b int) int { return cmp.Compare(leases[a].id, leases[b].id) })

	tasks := make([]closer.Task[closeKey], 0, len(leases))
	lists := make(map[intern.ID[string]][]closeKey)
	// A lease with no address depends on all that are older. It is enough to
	// name the previous such lease, and the others that were opened since.
	var older []closeKey
	for _, i := range byAge {
		l := leases[i]
		task := closer.Task[closeKey]{Backend: backend(l.plugin), Closer: outcome{l.closer, l.busy, &errs[i]}}
		if l.record.anonymous() {
			task.Key, task.DependsOn = closeKey{lease: l.id}, older
			older = nil
		} else {
			list := intern.IDOf(l.dependsOn)
			if lists[list] == nil {
				for _, resource := range l.dependsOn {
					lists[list] = append(lists[list], closeKey{resource: resource})
				}
			}
			task.Key, task.DependsOn = closeKey{resource: l.record.Resource}, lists[list]
		}
		older = append(older, task.Key)
		tasks = append(tasks, task)
	}
	// Order gives way when half the time is left, so the wait for a Renew must end well before.
	grace := min(limits.Close/2, limits.Shutdown/4)
	_ = closer.Run(context.Background(), closer.Config{ // Each outcome has its own error.
		CallTimeout: limits.Close, Timeout: limits.Shutdown, Grace: grace,
		Retries: limits.Retries, Limit: limits.Concurrency,
	}, tasks)
	return errs
}

// Merge returns limits for closing the leases of two plugins together: the
// longer times, the more retries, and the lower concurrency.
func (l Limits) Merge(other Limits) Limits {
	l.Close, l.Shutdown = max(l.Close, other.Close), max(l.Shutdown, other.Shutdown)
	l.Retries = max(l.Retries, other.Retries)
	l.Concurrency = cmp.Or(min(l.Concurrency, other.Concurrency), l.Concurrency, other.Concurrency)
	return l
}
