// Walk is a Terraform-like runtime in miniature. It opens the leases in main.hcl
// in dependency order, runs the jobs that use them, and closes everything.
//
// One renewal fails and one Close hangs, on purpose. The run ends on time all
// the same, and its diagnostics point at the blocks.
package main

import (
	"context"
	_ "embed"
	"io"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"

	"github.com/tflease/tflease/ephemeral"
)

//go:embed main.hcl
var config []byte

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	run(ctx, config, os.Stdout) // the errors are the demonstration, so the exit status is 0
}

func run(ctx context.Context, src []byte, out io.Writer) {
	parser := hclparse.NewParser()
	file, diags := parser.ParseHCL(src, "main.hcl")
	if !diags.HasErrors() {
		diags = apply(ctx, file.Body, log.New(out, "", 0))
	}
	for _, d := range diags {
		// HCL's writer would print the values that an expression refers to.
		d.Expression, d.EvalContext = nil, nil
	}
	_, _ = io.WriteString(out, "\n")
	_ = hcl.NewDiagnosticTextWriter(out, parser.Files(), 78, false).WriteDiagnostics(diags)
}

func apply(ctx context.Context, body hcl.Body, progress *log.Logger) (diags hcl.Diagnostics) {
	leases := ephemeral.NewResources(
		ephemeral.WithShutdownTimeout(time.Second), // only to keep the demonstration short
		ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
			switch {
			case e.Kind == ephemeral.EventClosed && e.Diagnostics.HasErrors():
				progress.Printf("%s: not closed", e.Addr)
			case e.Kind == ephemeral.EventRenewed, e.Kind == ephemeral.EventLost, e.Kind == ephemeral.EventClosed:
				progress.Printf("%s: %s", e.Addr, e.Kind)
			}
		}),
	)
	// Close runs however the walk ends, and returns the renewals' diagnostics too.
	defer func() { diags = diags.Extend(leases.Close(ctx)) }()

	return walk(ctx, body, leases, progress)
}
