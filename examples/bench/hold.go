package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// settling is how long a process idles before its memory is read.
const settling = 5 * time.Second

// holding measures the clients of a holder of so many leases.
func (l *lab) holding(ctx context.Context, count int, report func([]figures) []line, commands ...[]string) experiment {
	dir := filepath.Join(l.dir, fmt.Sprint("hold", count))
	ready := sync.OnceValue(func() error {
		if err := l.prepare(dir, map[string]string{"main.tf": counted(count, "null")}); err != nil {
			return err
		}
		_, err := output(ctx, dir, l.env, l.program("tflease"), "hold", "-quiet", "-detach", "-for=5m",
			"-plugin-dir="+l.program("plugins"), "-env", "RESULT=local.result")
		return err
	})
	e := experiment{name: fmt.Sprintf("hold, %d leases", count), report: report, finish: func() error {
		_, err := output(context.WithoutCancel(ctx), dir, l.env, l.program("tflease"), "release")
		return err
	}}
	for _, command := range commands {
		e.sides = append(e.sides, l.timed(ready, dir, false, command[0], command[1:]...))
	}
	return e
}

func (l *lab) holders(ctx context.Context) []experiment {
	tflease := l.program("tflease")
	return []experiment{
		l.holding(ctx, 10_000, func(m []figures) []line {
			return []line{compare("`status` of 10,000 leases", m[0]["ms"], "a second", 1000, "ms").atMost(1)}
		}, []string{tflease, "status"}),
		l.holding(ctx, 1, func(m []figures) []line {
			added := m[0]["ms"] - m[1]["ms"]
			return []line{compare("`exec -- true`", m[0]["ms"], "`true`", m[1]["ms"], "ms").must("30 ms more", added < 30)}
		}, []string{tflease, "exec", "--", "true"}, []string{"true"}),
	}
}

// idleHolder measures all the processes that keep one login in a file.
func (s *servers) idleHolder(ctx context.Context, byAgent bool) (figures, error) {
	j, err := s.newJob(byAgent, time.Hour, "")
	if err != nil {
		return nil, err
	}
	args := []string{s.program("tflease"), "hold", "-file", "F=ephemeral.tflease_vault_secret.db.data.username", "-file-name", "F=login", "-file-dir=."}
	if byAgent {
		args = []string{s.tool("vault"), "agent", "-config=file.hcl"}
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = j.dir, j.env
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	_, err = j.login()
	time.Sleep(settling)
	f := figures{}
	for ids := []string{fmt.Sprint(cmd.Process.Pid)}; len(ids) > 0; ids = append(ids[1:], children(ids[0])...) {
		text, readErr := os.ReadFile("/proc/" + ids[0] + "/smaps_rollup")
		err = errors.Join(err, readErr)
		for _, field := range []string{"Rss", "Pss", "Anonymous"} {
			f[field] += bytesOf(text, field) / mb
		}
	}
	err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait() // It may say that it was terminated.
	return f, err
}
