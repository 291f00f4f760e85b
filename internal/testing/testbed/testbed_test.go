package testbed

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// fatalRecorder catches a Fatalf.
type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatalf(format string, a ...any) {
	r.message = fmt.Sprintf(format, a...)
	runtime.Goexit()
}

func TestMissingToolFails(t *testing.T) {
	for tools, want := range map[string]string{t.TempDir(): "run `make integration`", "relative": "must be absolute"} {
		t.Setenv("TFLEASE_TOOLS", tools)
		r, done := &fatalRecorder{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			Tool(r, "vault")
		}()
		<-done
		if !strings.Contains(r.message, want) {
			t.Errorf("with TFLEASE_TOOLS=%s the failure is %q, want %q in it", tools, r.message, want)
		}
	}
}
