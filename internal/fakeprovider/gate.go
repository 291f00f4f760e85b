package fakeprovider

import (
	"os"
	"time"
)

// OpenGate lets go the calls that wait at the named lease's gate, now and later,
// in the plugins that were given this journal by FAKE_PROVIDER_JOURNAL. A test
// can thus act while a call is in flight, however long it takes to do so.
func OpenGate(journal, name string) error { return os.WriteFile(gateFile(journal, name), nil, 0o600) }

func gateFile(journal, name string) string { return journal + ".gate." + name }

func (s *server6) waitAtGate(name string) {
	s.provider.record("gated", name, nil)
	for deadline := time.Now().Add(stubbornness); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(gateFile(os.Getenv("FAKE_PROVIDER_JOURNAL"), name)); err == nil {
			return
		}
	}
}
