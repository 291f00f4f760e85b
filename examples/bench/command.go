package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// An outcome is what a program that succeeded printed and cost.
type outcome struct {
	stdout []byte
	cpu    time.Duration // its own, and that of the descendants that it waited for
}

// runProgram runs a program to its end, calling watch, if set, every 5 ms meanwhile.
func runProgram(ctx context.Context, dir string, env []string, watch func(pid int), args ...string) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, env, &stdout, &stderr, 5*time.Second
	if err := cmd.Start(); err != nil {
		return outcome{}, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	var tick <-chan time.Time
	if watch != nil {
		tick = time.Tick(5 * time.Millisecond)
	}
	for {
		select {
		case <-tick:
			watch(cmd.Process.Pid)
		case err := <-ended:
			if err != nil {
				return outcome{}, fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
			}
			return outcome{stdout.Bytes(), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, nil
		}
	}
}

func output(ctx context.Context, dir string, env []string, args ...string) ([]byte, error) {
	result, err := runProgram(ctx, dir, env, nil, args...)
	return result.stdout, err
}

// peaks holds the peak memory of a host's processes, by their ids. The
// kernel's own figure, from wait, would include the provider.
type peaks map[string]float64

// watch notes the peak of pid, and of those of its children that run the same
// program: tflease's guardian counts as part of the host.
func (p peaks) watch(pid int) {
	host := fmt.Sprint(pid)
	program, _ := os.Readlink("/proc/" + host + "/exe")
	ids := []string{host}
	lists, _ := filepath.Glob("/proc/" + host + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		ids = append(ids, strings.Fields(string(children))...)
	}
	for _, id := range ids {
		status, _ := os.ReadFile("/proc/" + id + "/status")
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		if _, err := fmt.Sscan(rest, &kib); err != nil {
			continue
		}
		if exe, err := os.Readlink("/proc/" + id + "/exe"); exe == program {
			p[id] = kib * 1024
		} else if err == nil {
			delete(p, id) // a child that was seen between its fork and its exec
		}
	}
}

func (p peaks) largest() float64 { return slices.Max(append(slices.Collect(maps.Values(p)), 0)) }

func (p peaks) total() (sum float64) {
	for _, peak := range p {
		sum += peak
	}
	return sum
}
