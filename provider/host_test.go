package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/renewal"
)

const hostEnv = "TFLEASE_TEST_HOST"

// A hostPlan is the script of a host that a test runs as a process of its own.
// The host prints the name of each lease once its Open has returned, and then
// "ready". It meets its End when its stdin does.
type hostPlan struct {
	Unguarded       bool
	Protocol        int
	Journal         journal
	Providers       int           // at least one is started
	Close, Shutdown time.Duration // the guardian's limits
	Stop            time.Duration
	NoRetries       bool
	Leases          []hostLease
	Secret          bool              // keep a file in a private folder
	Command         []string          // run this beside the leases, with the journal as its last argument
	KillAfter       time.Duration     // of the command
	Drain           bool              // give the command a pipe that only the guardian keeps open
	Inner           *hostPlan         // the command is another host
	Hidden          string            // a secret that only the host knows to be one
	Vault           map[string]string // use the real Vault provider, and not the fake
	Plugin          string            // the fake's path, if the host is to delete its own binary first
	End             string
	Busy            bool // open, renew and close all the leases at once, with every guarantee on, and exit
}

type hostLease struct {
	Provider  int
	Name, HCL string
	DependsOn []string
	Renewals  int
	Close     string // "done" or "begun", before the host is ready; or "untracked"
}

func (h hostPlan) run() {
	ctx := context.Background()
	if h.Plugin != "" {
		must(0, os.Remove(self))
		self = h.Plugin
	}
	if h.Busy {
		h.runBusy(ctx)
	}
	if h.Hidden != "" {
		secrets := new(redact.Secrets)
		guardian.Mirror(secrets)
		secrets.AddText(h.Hidden)
	}
	providers := make([]*Provider, max(h.Providers, 1))
	if h.Vault != nil {
		providers = []*Provider{openVaultLease(ctx, h.Vault)}
	} else {
		for i := range providers {
			opts := []Option{fakeEnv(h.Protocol, h.Journal), WithCloseTimeout(h.Close), WithShutdownTimeout(h.Shutdown), WithStopTimeout(h.Stop)}
			if h.NoRetries {
				opts = append(opts, WithCloseRetries(0))
			}
			providers[i] = mustPass(Start(ctx, self, opts...))
			mustPass(0, providers[i].Configure(ctx, cty.NilVal, nil))
		}
	}
	tracker := ephemeral.NewResources()
	for _, l := range h.Leases {
		req := leaseRequest(providers[l.Provider], l.Name, l.HCL, l.DependsOn...)
		reg := mustPass(providers[l.Provider].Open(ctx, req))
		fmt.Println(l.Name)
		for range l.Renewals {
			mustPass(reg.Impl.Renew(ctx, renewal.Request{}))
		}
		if l.Close != "untracked" {
			mustPass(0, tracker.RegisterInstance(ctx, req.Addr, reg))
		}
		switch l.Close {
		case "done":
			mustPass(0, tracker.CloseInstances(ctx, req.Addr.ConfigResource()))
		case "begun":
			go func() { _ = tracker.CloseInstances(ctx, req.Addr.ConfigResource()) }()
		}
	}
	if h.Secret {
		must(0, os.WriteFile(filepath.Join(must(guardian.MkdirPrivate("")).Path, "key"), []byte("secret"), 0o600))
	}
	if h.Command != nil {
		cmd := exec.Command(h.Command[0], append(h.Command[1:], string(h.Journal))...)
		if h.Inner != nil {
			cmd.Env = append(os.Environ(), hostEnv+"="+string(must(json.Marshal(h.Inner))))
			must(cmd.StdinPipe())
		}
		if h.Drain {
			r, w, err := os.Pipe()
			must(0, err)
			must(guardian.Drain(r))
			cmd.Stdout = w
		}
		must(StartChild(cmd, cmp.Or(h.KillAfter, patience)))
	}
	fmt.Println("ready")
	if h.End == "never" {
		signal.Ignore(syscall.SIGTERM)
		must(0, os.WriteFile("stubborn", nil, 0o600))
		time.Sleep(2 * patience)
	}
	_, _ = fmt.Scanln()

	switch h.End {
	case "panic":
		go panic("the host panics")
		time.Sleep(patience)
	case "exit":
		os.Exit(7)
	case "fatal":
		new(sync.Mutex).Unlock()
	}
	diags := tracker.Close(ctx)
	diags = append(diags, StopAll(providers...)...)
	if diags != nil {
		fmt.Fprintln(os.Stderr, render(diags))
		os.Exit(1)
	}
	os.Exit(0)
}

// runBusy prints every diagnostic, with its address, and carries on.
func (h hostPlan) runBusy(ctx context.Context) {
	show := func(diags hcl.Diagnostics) bool {
		for _, d := range diags {
			fmt.Fprintf(os.Stderr, "%s: %s: %q\n", extra(d).Addr, d.Summary, d.Detail)
		}
		return !diags.HasErrors()
	}
	p := mustPass(Start(ctx, self, fakeEnv(h.Protocol, h.Journal), WithStopTimeout(patience)))
	tracker := ephemeral.NewResources(ephemeral.WithMinRenewInterval(time.Millisecond), ephemeral.WithRenewGrace(patience))
	if show(p.Configure(ctx, cty.NilVal, nil)) {
		var opening sync.WaitGroup
		for _, l := range h.Leases {
			opening.Go(func() {
				req := leaseRequest(p, l.Name, l.HCL, l.DependsOn...)
				if reg, diags := p.Open(ctx, req); show(diags) {
					show(tracker.RegisterInstance(ctx, req.Addr, reg))
				}
			})
		}
		opening.Wait()
	}
	show(tracker.Close(ctx))
	show(p.Stop())
	os.Exit(0)
}

// openVaultLease gets a database login in the one way that the provider revokes.
func openVaultLease(ctx context.Context, vault map[string]string) *Provider {
	p := mustPass(Start(ctx, vault["binary"]))
	mustPass(0, p.Configure(ctx, cty.ObjectVal(map[string]cty.Value{
		"address":          cty.StringVal(vault["address"]),
		"token":            cty.StringVal(vault["token"]),
		"skip_child_token": cty.True,
	}), nil))
	mustPass(p.Open(ctx, OpenRequest{
		Addr:   mustPass(addrs.ParseAbsResourceInstance("ephemeral.vault_terraform_token.db")),
		Config: cty.ObjectVal(map[string]cty.Value{"mount": cty.StringVal("database"), "role_name": cty.StringVal("app")}),
	}))
	return p
}
