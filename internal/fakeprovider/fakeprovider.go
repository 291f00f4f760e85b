// Package fakeprovider is a provider that misbehaves on request. [Provider]
// works in process, and [Serve] offers it as a plugin, on protocol 5 or 6, that
// any Terraform-like program can drive from HCL:
//
//	provider "fake" {
//	  journal = "calls.log"
//	}
//
//	ephemeral "fake_lease" "db" {
//	  name        = "db"
//	  renew_after = "100ms"
//	  renew { rotate = true }
//	  close { outcome = "hang" }
//	}
//
// The plugin's schema describes every argument.
package fakeprovider

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/renewal"
)

// A Provider opens scripted leases, and keeps a journal of their calls. The
// zero value is ready for use, and keeps no journal.
type Provider struct {
	lastID atomic.Int64

	mu      sync.Mutex
	journal io.Writer
}

// SetJournal makes w the place where calls are written, each in one Write.
func (p *Provider) SetJournal(w io.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.journal = w
}

func (p *Provider) record(call, name string, private []byte) {
	p.write(Entry{Call: call, Name: name, Private: string(private), PID: os.Getpid()})
}

func (p *Provider) write(e Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.journal != nil {
		fmt.Fprintln(p.journal, e)
	}
}

// Open plays the step, and if that succeeds returns a lease that follows the
// script. Its private data is the script's, after a number and a colon that
// tell it from the others: "1:private-0".
func (p *Provider) Open(ctx context.Context, name string, step ephemeraltest.Step, script ephemeraltest.Script) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	return p.open(ctx, plan{name: name, open: step, script: script})
}

func (p *Provider) open(ctx context.Context, plan plan) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	name := plan.name
	p.record("opening", name, nil)
	diags := play(ctx, plan.open)
	if diags.HasErrors() {
		return ephemeral.ResourceInstanceRegistration{}, diags
	}
	l := &lease{provider: p, name: name, id: fmt.Sprint(p.lastID.Add(1)), instance: ephemeraltest.NewInstance(nil, plan.script)}
	if plan.portable {
		l.id = fmt.Sprintf("%s@%d@%s", l.id, os.Getpid(), name)
	}
	reg := l.instance.Registration()
	reg.Impl, reg.Private = l, l.label(reg.Private)
	p.record("open", name, reg.Private)
	return reg, diags
}

// play runs a step outside any lease.
func play(ctx context.Context, step ephemeraltest.Step) hcl.Diagnostics {
	return ephemeraltest.NewInstance(nil, ephemeraltest.Script{Close: step}).Close(ctx, nil)
}

type lease struct {
	provider *Provider
	name, id string
	instance *ephemeraltest.Instance
}

func (l *lease) label(private []byte) []byte { return fmt.Appendf(nil, "%s:%s", l.id, private) }

func leaseID(private []byte) string {
	id, _, _ := bytes.Cut(private, []byte(":"))
	return string(id)
}

// portableName returns the name of a lease that any process can close. The ID
// of such a lease is "NUMBER@PID@NAME".
func portableName(private []byte) (name string, portable bool) {
	parts := strings.SplitN(leaseID(private), "@", 3)
	return parts[len(parts)-1], len(parts) == 3
}

func (l *lease) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	l.provider.record("renew", l.name, req.Private)
	next, diags := l.instance.Renew(ctx, req)
	if diags.HasErrors() {
		return nil, diags
	}
	latest := req.Private
	if next != nil && next.Private != nil {
		next.Private = l.label(next.Private)
		latest = next.Private
	}
	l.provider.record("renewed", l.name, latest)
	return next, diags
}

func (l *lease) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	l.provider.record("close", l.name, private)
	diags := l.instance.Close(ctx, private)
	if !diags.HasErrors() {
		l.provider.record("closed", l.name, private)
	}
	return diags
}
