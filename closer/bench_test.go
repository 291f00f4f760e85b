package closer

import (
	"context"
	"fmt"
	"testing"
)

var instant = Func(func(context.Context) error { return nil })

func BenchmarkRun(b *testing.B) {
	tasks := make([]Task[int], 10_000)
	for i := range tasks {
		tasks[i] = Task[int]{Key: i, Closer: instant}
	}
	for b.Loop() {
		if err := Run(b.Context(), Config{}, tasks); err != nil {
			b.Fatal(err)
		}
	}
}

// allOnAll returns n tasks that share one list of n other tasks to depend on.
func allOnAll(n int) []Task[int] {
	tasks, shared := make([]Task[int], 2*n), make([]int, n)
	for i := range n {
		shared[i] = i
		tasks[2*i] = Task[int]{Key: i, Closer: instant}
		tasks[2*i+1] = Task[int]{Key: n + i, DependsOn: shared, Closer: instant}
	}
	return tasks
}

func BenchmarkSharedDependsOn(b *testing.B) {
	for _, n := range []int{300, 3000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			tasks := allOnAll(n)
			for b.Loop() {
				if err := Run(b.Context(), Config{}, tasks); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
