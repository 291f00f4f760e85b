package guardian

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"github.com/tflease/tflease/internal/host/proc"
)

const (
	// healthChecks is how many in a row a process must leave unanswered to count
	// as dead. Counting them leaves out any time that the machine was asleep.
	healthChecks = 12

	// sigtermWait is how long a SIGTERM to every process of a run may take to
	// reach the guardian, once it has ended a plugin.
	sigtermWait = 500 * time.Millisecond
)

// checkHealth kills a process that has gone silent. It returns when the process
// has ended or is to stop.
func (s *server) checkHealth(plugin *served, p *process) {
	interval := plugin.launch.Limits.Silence / healthChecks
	if interval <= 0 {
		return
	}
	for {
		ctx, cancel := context.WithTimeout(p.wanted, interval)
		err := p.client.Ping(ctx, grpc.WaitForReady(true))
		s.mu.Lock()
		if err == nil {
			p.silent = 0
		} else if !p.silenced && p.wanted.Err() == nil {
			p.silent += interval
			plugin.killIfSilent()
		}
		s.mu.Unlock()
		<-ctx.Done()
		cancel()
		if p.wanted.Err() != nil {
			return
		}
	}
}

// killIfSilent is called with server.mu held.
func (plugin *served) killIfSilent() {
	if p := plugin.process; p != nil && p.silent > 0 && p.silent >= plugin.silence && p.wanted.Err() == nil {
		p.silenced = true
		go p.os.Kill()
	}
}

func (s *server) noteSIGTERM() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastSIGTERM = time.Now()
}

// crashOf describes an exit that nobody asked for.
func (s *server) crashOf(p *process, exit proc.Exit, readyAt time.Time) *Crash {
	s.mu.Lock()
	silenced, silent := p.silenced, p.silent
	s.mu.Unlock()
	switch {
	case silenced:
		return &Crash{What: fmt.Sprintf("answered no health check for %v, and was killed", silent)}
	case exit.Terminated && s.hadSIGTERMSince(readyAt):
		return &Crash{What: "was ended by a SIGTERM to every process of the run", Shutdown: true}
	}
	return &Crash{What: fmt.Sprintf("ended unexpectedly (%s)", exit.Status), LastWords: exit.LastWords}
}

// hadSIGTERMSince tells a service manager's SIGTERM from one to the plugin alone.
// The guardian has a session of its own, so no signal to the host reaches it.
func (s *server) hadSIGTERMSince(since time.Time) bool {
	for deadline := time.Now().Add(sigtermWait); ; time.Sleep(sigtermWait / 50) {
		s.mu.Lock()
		had := s.lastSIGTERM.After(since)
		s.mu.Unlock()
		if had || time.Now().After(deadline) {
			return had
		}
	}
}
