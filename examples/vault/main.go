// Vault holds real Vault tokens through the tracker. It logs what becomes of
// them, and revokes them when its time is up or it is interrupted.
//
// With VAULT_ADDR and VAULT_TOKEN set:
//
//	go run ./vault -tokens 3 -ttl 5s -hold 20s
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/examples/vault/lease"
)

type options struct {
	tokens    int
	ttl, hold time.Duration
}

func main() {
	var o options
	flag.IntVar(&o.tokens, "tokens", 3, "how many tokens to hold")
	flag.DurationVar(&o.ttl, "ttl", 5*time.Second, "each token's time to live")
	flag.DurationVar(&o.hold, "hold", 20*time.Second, "how long to hold them")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, log io.Writer) (err error) {
	if os.Getenv(api.EnvVaultAddress) == "" || os.Getenv(api.EnvVaultToken) == "" {
		return errors.New("set VAULT_ADDR and VAULT_TOKEN, for instance to what `vault server -dev` prints")
	}
	client, err := api.NewClient(nil)
	if err != nil {
		return err
	}
	client.SetMaxRetries(0)

	leases := ephemeral.NewResources(ephemeral.WithObserver(ephemeral.SlogObserver(slog.New(slog.NewTextHandler(log, nil)))))
	defer func() {
		for _, failure := range leases.Close(ctx).Errs() {
			err = errors.Join(err, failure)
		}
	}()

	held := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "vault_token", Name: "held"}
	for i := 0; i < o.tokens && ctx.Err() == nil; i++ {
		reg, err := lease.Token(ctx, client, o.ttl)
		if err != nil {
			return err
		}
		// An interrupt ends the holding. Renewals go on until each lease is closed.
		addr := held.Instance(addrs.IntKey(i)).Absolute(addrs.RootModuleInstance)
		if diags := leases.RegisterInstance(context.WithoutCancel(ctx), addr, reg); diags.HasErrors() {
			return diags
		}
	}

	select {
	case <-time.After(o.hold):
	case <-ctx.Done():
	}
	return nil
}
