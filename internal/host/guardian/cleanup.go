package guardian

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	// execDelay is ample for the system to finish loading a program.
	execDelay = 20 * time.Millisecond

	// renewPause is the least time between two of the guardian's own renewals
	// of a lease, and renewRetryPause the wait after one that failed.
	renewPause      = 100 * time.Millisecond
	renewRetryPause = time.Second
)

// A problem is a line for the user.
type problem struct {
	text  string
	cause error // may quote secrets; nil if text says it all
}

// complain is called with s.mu held.
func (s *server) complain(format string, args ...any) {
	s.problems = append(s.problems, problem{text: fmt.Sprintf(format, args...)})
}

// cleanUp ends everything on the books, users before what they use. It returns
// what the user should be told.
func (s *server) cleanUp() (problems []string) {
	s.mu.Lock()
	s.hostGone = true
	leases := s.leases()
	var opens []*relay
	for _, c := range s.calls {
		switch c.kind {
		case callOpen:
			opens = append(opens, c)
		case callConfigure, callOther:
			c.cancel() // Nobody is left to read its answer.
		}
	}
	hidden := newSecrets(s.plugins, leases, opens)
	s.mu.Unlock()

	s.endCommands()
	// Secrets leave the disk before the closes, which may be slow. The second
	// pass is for the folders that plugins use.
	s.removeDirs(func(d dirRecord) bool { return !d.ForPlugins })
	s.closeLeases(leases, opens)

	s.mu.Lock()
	for _, p := range s.plugins {
		s.stop(p, p.launch.Limits.Exit)
	}
	s.mu.Unlock()
	s.work.Wait()
	failures := s.removeDirs(func(dirRecord) bool { return true })

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.problems {
		if p.cause != nil {
			// Quoted, because the provider's text may be bound for a terminal.
			p.text += fmt.Sprintf(": %q", hidden.scrub(p.cause.Error()))
		}
		problems = append(problems, p.text)
	}
	return append(problems, failures...)
}

// endCommands keeps the leases renewed meanwhile, for the commands' shutdown handlers.
func (s *server) endCommands() {
	if len(s.commands) == 0 {
		return
	}
	var longest time.Duration
	var ending, renewing sync.WaitGroup
	for _, command := range s.commands {
		longest = max(longest, command.KillAfter)
		ending.Go(func() {
			survivors := command.end()
			s.mu.Lock()
			defer s.mu.Unlock()
			if len(survivors) > 0 {
				s.complain("could not end the command's processes %v", survivors)
			}
		})
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.mu.Lock()
	for _, l := range s.leases() {
		if l.renewing != nil || !l.renewAt.IsZero() && time.Until(l.renewAt) < longest {
			renewing.Go(func() { s.keepRenewed(ctx, l) })
		}
	}
	s.mu.Unlock()
	ending.Wait()
	cancel()
	renewing.Wait()
}

func (c commandRecord) end() (survivors []int) {
	if c.Job.Root.PID == 0 {
		// The command's exec is what closed the last copy of the host's pipe.
		// Its environment, with the marker, can be read a moment later.
		time.Sleep(execDelay)
	}
	return c.Job.End(c.KillAfter)
}

// keepRenewed renews a lease when its provider asks, until ctx ends. A Renew
// that is in flight then runs on.
func (s *server) keepRenewed(ctx context.Context, l *entry) {
	for ctx.Err() == nil {
		s.mu.Lock()
		c, renewAt := l.renewing, l.renewAt
		finished := l.closing != nil || l.plugin.leases[l.id] == nil || c == nil && renewAt.IsZero()
		if !finished && c == nil && !time.Now().Before(renewAt) {
			c = s.callOwn(callRenew, l)
		}
		s.mu.Unlock()
		if finished {
			return
		}
		pause := time.Until(renewAt)
		if c != nil {
			if !await(ctx, c.done) {
				return
			}
			pause = renewRetryPause
			if c.result.Change == renewed {
				pause = renewPause
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// callOwn begins a Renew or Close that no host has asked for. It is called with s.mu held.
func (s *server) callOwn(kind orderKind, l *entry) *relay {
	s.lastID++
	return s.relay(order{Kind: kind, ID: s.lastID, Plugin: l.plugin.id, Lease: l.id})
}

// await reports whether done is closed before ctx ends.
func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *server) removeDirs(due func(dirRecord) bool) (problems []string) {
	for id, dir := range s.dirs {
		if !due(dir) {
			continue
		}
		if err := os.RemoveAll(dir.Path); err != nil {
			problems = append(problems, fmt.Sprintf("could not remove a private folder: %q", err))
		} else {
			delete(s.dirs, id)
		}
	}
	return problems
}
