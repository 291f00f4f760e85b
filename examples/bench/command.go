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

// An execution is what a program that succeeded printed and cost.
type execution struct {
	stdout []byte
	cpu    time.Duration // its own, and that of the descendants that it waited for
}

// runProgram runs a program to its end, calling watch, if set, every 5 ms meanwhile.
func runProgram(ctx context.Context, dir string, env []string, watch func(pid int), args ...string) (execution, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, env, &stdout, &stderr, 5*time.Second
	if err := cmd.Start(); err != nil {
		return execution{}, err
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
				return execution{}, fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
			}
			return execution{stdout.Bytes(), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, nil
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
	for _, id := range append(children(host), host) {
		status, _ := os.ReadFile("/proc/" + id + "/status")
		peak := bytesOf(status, "VmHWM")
		if peak == 0 {
			continue
		}
		if exe, err := os.Readlink("/proc/" + id + "/exe"); exe == program {
			p[id] = peak
		} else if err == nil {
			delete(p, id) // a child that was seen between its fork and its exec
		}
	}
}

// children lists the ids of a process's children.
func children(id string) (ids []string) {
	lists, _ := filepath.Glob("/proc/" + id + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		ids = append(ids, strings.Fields(string(text))...)
	}
	return ids
}

// bytesOf reads a size from a file of /proc, and gives 0 if it has none.
func bytesOf(text []byte, field string) float64 {
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib * 1024
}

func (p peaks) largest() float64 { return slices.Max(append(slices.Collect(maps.Values(p)), 0)) }

func (p peaks) total() (sum float64) {
	for _, peak := range p {
		sum += peak
	}
	return sum
}
