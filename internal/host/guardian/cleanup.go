package guardian

import (
	"fmt"
	"sync"

	"github.com/tflease/tflease/internal/leaf/secretdir"
)

// complain is called with s.mu held.
func (s *server) complain(format string, args ...any) {
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

// cleanUp ends everything on the books, users before what they use. It returns
// what the user should be told.
func (s *server) cleanUp() (problems []string) {
	s.mu.Lock()
	s.hostGone = true
	s.hostSuspended.Store(true) // Nobody is left to read the plugins' output.
	for _, c := range s.calls {
		if c.kind == callConfigure || c.kind == callOther {
			c.cancel()
		}
	}
	if len(s.commands) > 0 {
		s.standIn() // The commands' shutdown handlers may need the leases.
	}
	s.mu.Unlock()

	defer s.holdDirs()()
	s.drainPipes()
	s.endCommands()
	// Secrets leave the disk before the closes, which may be slow. The second
	// pass is for the folders that plugins use.
	s.removeDirs(func(d dirRecord) bool { return !d.ForPlugins })

	s.mu.Lock()
	var plugins []*served
	for _, p := range s.plugins {
		if !p.sweeping {
			plugins = append(plugins, p)
		}
	}
	s.startSweep(plugins, nil)
	s.mu.Unlock()
	s.sweeps.Wait()
	failures := s.removeDirs(func(dirRecord) bool { return true })

	s.mu.Lock()
	defer s.mu.Unlock()
	return append(s.problems, failures...)
}

func (s *server) endCommands() {
	var ending sync.WaitGroup
	for _, command := range s.commands {
		ending.Go(func() {
			if survivors := command.Job.End(command.KillAfter); len(survivors) > 0 {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.complain("could not end the command's processes %v", survivors)
			}
		})
	}
	ending.Wait()
}

func (s *server) removeDirs(due func(dirRecord) bool) (problems []string) {
	for id, dir := range s.dirs {
		if !due(dir) {
			continue
		}
		if err := secretdir.Remove(dir.Path); err != nil {
			problems = append(problems, fmt.Sprintf("could not remove a private folder: %q", err))
		} else {
			delete(s.dirs, id)
		}
	}
	return problems
}
