package check

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
)

const (
	// exitGrace is how long a process that Close has signalled may take to end.
	exitGrace = time.Second
	// flood is more than any Renew or Close has reason to write.
	flood = 1 << 20
)

// processes watches a provider's process and those that it starts for a lease.
// Only Linux shows them; elsewhere it sees nothing.
type processes struct {
	provider proc.Job
	existing []proc.ID // from before Open, such as a helper that Configure started
}

func (p *processes) noteExisting() { p.existing = proc.Job{Root: proc.Identify(os.Getpid())}.Members() }

func (p *processes) follow(impl ephemeral.ResourceInstance) {
	if hosted, ok := impl.(guardian.Hosted); ok {
		p.provider.Root, p.provider.Marker = hosted.Process()
	}
}

// started lists the provider's descendants that began since Open and still run.
func (p *processes) started() []proc.ID {
	return slices.DeleteFunc(p.provider.Members(), func(id proc.ID) bool { return slices.Contains(p.existing, id) })
}

// written returns how many bytes the provider has written so far, to anywhere,
// or zero if that is not known.
func (p *processes) written() (bytes int64) {
	var read int64
	_, _ = fmt.Sscanf(procFile(p.provider.Root, "io"), "rchar: %d\nwchar: %d", &read, &bytes)
	return bytes
}

// procFile is empty where there is no such file.
func procFile(id proc.ID, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", id.PID, name))
	return strings.TrimSpace(string(text))
}

func (t *trial) findFlood(call string, before int64) {
	if t.processes.written()-before > flood {
		t.add(warning, "flood", "The provider wrote more than 1 MiB during "+call, "TF_LOG=debug shows its output.")
	}
}

func (t *trial) findLeftovers(ctx context.Context) {
	left := t.processes.started()
	for deadline := time.Now().Add(exitGrace); len(left) > 0 && time.Now().Before(deadline); left = t.processes.started() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(exitGrace / 20):
		}
	}
	if len(left) == 0 {
		return
	}
	var names []string // Their arguments may be secret.
	for _, id := range left {
		names = append(names, procFile(id, "comm"))
	}
	slices.Sort(names)
	t.add(fault, "process_left", "Close left a process behind",
		fmt.Sprintf("%d still ran a second later, and ended only with the provider: %s.", len(left), t.engine.Scrub(strings.Join(slices.Compact(names), ", "))))
}
