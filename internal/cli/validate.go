package cli

import "context"

// Validate checks the configuration against the providers' schemas and returns
// the exit status.
func Validate(opts Options) int {
	s := newSession(opts)
	return s.withEngine(func() {
		if s.step(context.Background(), s.engine.Validate) {
			s.out.Info("The configuration is valid")
		}
	})
}
