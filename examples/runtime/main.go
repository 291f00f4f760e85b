// Command runtime is a small runtime in Terraform's manner. It has its own
// addresses, diagnostics and gRPC stubs, walks a graph concurrently, closes each
// resource in a node of its own, and stops a provider when its resources' close
// nodes have returned. All of its contact with tflease is in adapter.go, which
// docs/porting.md follows.
//
//	runtime FILE
//
// The file has provider, ephemeral and job blocks, as main.hcl shows. A provider
// must speak plugin protocol 5.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"
)

func main() {
	guard()
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: runtime FILE")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	diags := run(ctx, os.Args[1])
	stop()
	for _, d := range diags {
		fmt.Fprintln(os.Stderr, d)
	}
	if diags.hasErrors() {
		os.Exit(1)
	}
}

func run(ctx context.Context, path string) diagnostics {
	blocks, diags := loadConfig(path)
	if diags.hasErrors() {
		return diags
	}
	level := hclog.LevelFromString(os.Getenv("RUNTIME_LOG"))
	if level == hclog.NoLevel {
		level = hclog.Off
	}
	r := &runner{host: &host{logger: hclog.New(&hclog.LoggerOptions{Level: level})}}
	g, diags := r.buildGraph(blocks)
	if !diags.hasErrors() {
		diags = g.walk(ctx)
	}
	// An error or an interrupt skips close nodes, so the walk may leave anything open.
	return append(diags, r.host.close(ctx)...)
}
