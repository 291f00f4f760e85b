package closer_test

import (
	"context"
	"fmt"

	"github.com/tflease/tflease/closer"
)

func Example() {
	closes := func(name string, err error) closer.Func {
		return func(context.Context) error {
			fmt.Println("closing", name)
			return err
		}
	}
	err := closer.Run(context.Background(), closer.Config{}, []closer.Task[string]{
		{Key: "tunnel", Closer: closes("tunnel", nil)},
		{Key: "login", DependsOn: []string{"tunnel"}, Closer: closes("login", fmt.Errorf("permission denied: %w", closer.ErrFinal))},
	})
	fmt.Println(err)
	// Output:
	// closing login
	// closing tunnel
	// login: permission denied: close failed for good
}
